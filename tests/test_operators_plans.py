"""What the operators decide on the host: refusals, overlap, configs and test data. No kernel runs here."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device, DeviceKey
from lwstune.model.local_sizes import fits
from lwstune.operators import concatenate, copy, fill_border, logical, pad
from lwstune.operators.view import View, dense, overlap, overlaps_itself
from operator_cases import CASES, Placed, random_case

U8, F32 = np.dtype(np.uint8), np.dtype(np.float32)
A, B = dense(U8, (4, 6)), dense(F32, (4, 6))
GPU = Device(DeviceKey("", "", ""), "gpu", 4, 1024, (1024, 1024, 64), 49152, 2**34, 2**32, 1024, 64)
DEVICES = [GPU, replace(GPU, kind="cpu"), replace(GPU, max_group_size=48, max_local_size=(32, 1, 1), local_memory=4096)]

REFUSED = {
    "complex64": lambda: copy.plan((dense(np.dtype(np.complex64), (3,)),), None),
    "byte order": lambda: copy.plan((dense(F32.newbyteorder(), (3,)),), None),
    "up to 6 axes": lambda: copy.plan((dense(U8, (2,) * 7),), None),
    "out is float32": lambda: copy.plan((A,), B),
    r"of shape \(6, 4\)": lambda: copy.plan((A,), dense(U8, (6, 4))),
    "overlap one another": lambda: copy.plan((A,), A._replace(strides=(3, 1))),
    "both quant and out_quant": lambda: copy.plan((A,), None, (0.5, 0), None),
    "only uint8 and int8": lambda: copy.plan((B,), None, (0.5, 0), (1, 0)),
    "got .0, 0": lambda: copy.plan((A,), None, (0, 0), (1, 0)),
    "got .nan": lambda: copy.plan((A,), None, (1, 0), (float("nan"), 0)),
    "got .1, 0.5": lambda: copy.plan((A,), None, (1, 0.5), (1, 0)),
    "each of the 2 inputs": lambda: concatenate.plan((A, A), None, 0, [(1, 0)], (1, 0)),
    "at least one": lambda: concatenate.plan((), None, 0),
    "no axis 2": lambda: concatenate.plan((A, A), None, 2),
    "no axis None": lambda: concatenate.plan((A, A), None, None),
    "no axis 0": lambda: concatenate.plan((dense(U8, ()),), None, 0),
    "other axes must match": lambda: concatenate.plan((A, dense(U8, (5, 6))), None, 1),
    "one type": lambda: concatenate.plan((A, B), None, 0),
    "got -1": lambda: pad.plan((A,), None, -1),
    "got 1.5": lambda: pad.plan((A,), None, 1.5),
    "each of the 2 axes": lambda: pad.plan((A,), None, [(1, 1)] * 3),
    "no mode 'wrap'": lambda: pad.plan((A,), None, 1, "wrap"),
    "256 does not fit": lambda: pad.plan((A,), None, 1, "constant", 256),
    "'1' does not fit": lambda: pad.plan((B,), None, 1, "constant", "1"),
    "no edge": lambda: pad.plan((dense(U8, (0, 3)),), None, 1, "replicate"),
    "no device can hold": lambda: pad.plan((A,), None, 2**40),
    "two axes": lambda: fill_border.plan((), dense(U8, (9,)), 1),
    "top, right, bottom, left": lambda: fill_border.plan((), A, (1, 1)),
    "does not fit planes": lambda: fill_border.plan((), A, 3),
    "nothing to replicate": lambda: fill_border.plan((), A, 2, "replicate"),
    "uint8, int8 and bool": lambda: logical.plan((B, B), None, "and"),
    "cannot broadcast": lambda: logical.plan((A, dense(U8, (4,))), None, "or"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_arguments_are_refused_with_their_cause(cause):
    with pytest.raises(InputError, match=cause):
        REFUSED[cause]()


@pytest.mark.parametrize("pad_width", [2, (2,), (1, 3), ((1, 3),), [[1], [2]], np.array([[0, 1], [2, 3]], np.uint8)])
def test_pad_width_means_what_it_does_in_numpy(pad_width):
    expected = np.pad(np.zeros((250, 255)), np.asarray(pad_width, int)).shape
    assert pad.plan((dense(U8, (250, 255)),), None, pad_width).output.shape == expected


def test_overlap_is_exact():
    rng = np.random.default_rng(0)

    def bytes_of(view):
        indexes = itertools.product(*map(range, (*view.shape, view.dtype.itemsize)))
        return [view.offset + int(np.dot(index, (*view.strides, 1))) for index in indexes]

    def any_view():
        shape, strides = rng.integers(0, 5, 3).tolist(), rng.integers(-20, 21, 3).tolist()
        return View(np.dtype(f"u{rng.choice([1, 2])}"), tuple(shape), tuple(strides), int(rng.integers(250, 270)))

    for _ in range(1000):
        a, b = any_view(), any_view()
        assert overlap(a, b) == bool(set(bytes_of(a)) & set(bytes_of(b)))
        assert overlaps_itself(a) == (len(set(bytes_of(a))) < len(bytes_of(a)))


@pytest.mark.parametrize("operator", CASES)
def test_every_config_is_valid_and_survives_adapting(operator):
    foreign = Config((4096, 2), {"LAYOUT": "tiles", "VEC": 3, "STEPS": 10**9})
    for seed, device in itertools.product(range(15), DEVICES):
        operation = pickle.loads(pickle.dumps(random_case(operator, seed).plan()))
        space = operation.space(device)
        for config in (
            operation.default(device),
            operation.adapt(foreign, device),
            *space,
        ):
            assert fits(config.local_size, device)
            assert operation.adapt(config, device) == config
        assert operation.adapt(Config((8,), {"VEC": 4}), device) is None


@pytest.mark.parametrize("operator", CASES)
def test_the_tuners_reference_agrees_with_numpy(operator):
    for seed in range(60):
        case = random_case(operator, seed)
        bits = f"u{case.answer.itemsize}"
        out = case.out.array().view(bits).copy()
        if out.size:
            case.plan().reference([each.array().view(bits) for each in case.inputs], out)
        np.testing.assert_array_equal(out, case.answer.view(bits), repr(case))


def test_the_tuners_output_starts_wrong_exactly_where_it_is_written():
    window = dense(F32, (3, 9, 9)).window(2, 1, 6)
    for operation, written in (
        (copy.plan((dense(F32, window.shape),), window), np.ones(window.shape, bool)),
        (
            fill_border.plan((), window, 1, "replicate"),
            np.pad(np.zeros((3, 7, 4), bool), ((0,), (1,), (1,)), constant_values=True),
        ),
    ):
        region = operation.data().regions[-1]
        differs = Placed(
            region.initial != region.expected, View(U8, (*window.shape, 4), (*window.strides, 1), window.offset)
        )
        np.testing.assert_array_equal(differs.array().all(axis=-1), written)
        assert differs.memory.sum() == 4 * written.sum()


@pytest.mark.parametrize("count", [2, 4, 8, 16])
def test_a_concatenation_of_many_inputs_is_one_launch(count):
    quant = [(0.1 * (1 + number), 0) for number in range(count)]
    operation = concatenate.plan((dense(U8, (9, 5)),) * count, None, 1, quant, (1, 0))
    for device in DEVICES[:2]:
        assert len(operation.launches(operation.default(device), device)) == 1


def test_empty_work_has_no_launches():
    empty = dense(U8, (0, 6))
    for operation in (copy.plan((empty,), None), fill_border.plan((), A, 0), concatenate.plan((empty, empty), None, 1)):
        assert operation.launches(operation.default(GPU), GPU) == ()


@pytest.mark.parametrize(("device", "most"), [(DEVICES[0], 8), (DEVICES[1], 1)])
def test_new_shapes_share_a_few_builds(device, most):
    operations = [concatenate.plan((dense(F32, (w + 9, w)), dense(F32, (w + 9, 32))), None, 1) for w in range(1, 300)]
    assert (
        len({launch.variant for each in operations for launch in each.launches(each.default(device), device)}) <= most
    )


def test_a_neighbours_config_is_borrowed_only_if_it_is_like_the_default():
    def config(local, layout, vector, steps):
        return Config((local,), {"LAYOUT": layout, "VEC": vector, "STEPS": steps})

    large, small = (concatenate.plan((dense(U8, (rows, 501)), dense(U8, (rows, 1523))), None, 1) for rows in (9999, 9))
    alike, short = config(256, "shifts", 16, 4), config(64, "columns", 4, 1)
    unlike = [config(128, "columns", 8, 8), config(128, "shifts", 16, 16)]
    assert large.default(GPU) == config(128, "shifts", 16, 3)
    assert large.borrow([*unlike, short], GPU) is None
    assert large.borrow([*unlike, short, alike], GPU) == alike
    assert small.borrow([*unlike, short], GPU) == short


@pytest.mark.parametrize("operator", CASES)
def test_tuning_needs_few_builds(operator):
    for seed in range(20):
        operation = random_case(operator, seed, elements=200_000).plan()
        space = operation.space(GPU)
        configs = (operation.default(GPU), *space)
        assert len({(config["LAYOUT"], config["VEC"]) for config in configs}) <= 6


def test_outer_cases_suit_the_canvas_layout():
    assert all("canvas" in random_case("outer", seed).plan().traits.layouts for seed in range(60))
