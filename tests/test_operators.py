"""The built-in operators against NumPy, bit for bit."""

import itertools
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.operators import schedule
from lwstune.operators.view import dense
from operator_cases import (
    CASES,
    LAYOUTS,
    LONG_ROWS,
    U8,
    Case,
    Placed,
    combined,
    joined,
    long_rows,
    long_rows_layout,
    padded,
    pick,
    place,
    random_case,
    random_config,
    random_quantization,
    requantized,
    truths,
)
from operator_runs import check, check_random


@pytest.fixture(scope="module")
def runtime(queue):
    return lwstune.Runtime(queue)


@pytest.fixture(scope="module")
def on_gpu(queue):
    return Device.of(queue.device).kind == "gpu"


@pytest.mark.parametrize(("operator", "layout"), LAYOUTS)
def test_random_views_types_and_configs(runtime, on_gpu, operator, layout):
    # On a CPU each new variant is a slow build, and only some layouts have few of them.
    check_random(
        runtime, operator, layout, range(150 if layout in ("rows", "bits", "canvas") else 30 if on_gpu else 12)
    )


@pytest.mark.parametrize("operator", CASES)
def test_the_default_and_every_config_in_the_space(runtime, queue, on_gpu, operator):
    for seed in range(200, 202 if on_gpu else 201):
        case = random_case(operator, seed, elements=500_000 if on_gpu else 100_000)
        space = case.plan().space(Device.of(queue.device))
        for config in (None, *space):
            check(runtime, case, config)


@pytest.mark.parametrize("operator", LONG_ROWS)
def test_long_misaligned_rows(runtime, operator):
    case, layout = long_rows(operator), long_rows_layout(operator)
    for steps in (1, 5, 16):
        check(runtime, case, Config((8,), {"LAYOUT": layout, "VEC": 16, "STEPS": steps}))
    assert runtime.choices[case.plan().identity.config_id].params["LAYOUT"] == layout


@pytest.mark.parametrize(("operator", "layout"), LAYOUTS)
def test_64_bit_indexes(queue, monkeypatch, operator, layout):
    monkeypatch.setattr(schedule, "_index_bits", lambda grid, count: 64)
    check_random(lwstune.Runtime(queue), operator, layout, [2])


@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_views_that_span_more_than_4_gib(queue, layout):
    pitch = 2**31 + 5
    if queue.device.max_mem_alloc_size < 2 * pitch + 64:
        pytest.skip("the device has no buffer that large")
    runtime = lwstune.Runtime(queue)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 2 * pitch + 64)
    far = cla.Array(queue, (3, 40), U8, data=buffer, strides=(pitch, 1))
    host = np.arange(120, dtype=U8).reshape(3, 40)
    runtime.pin(f"copy_u8_40_3_outby1x{pitch}", random_config(layout, 0))
    runtime.copy(cla.to_device(queue, host), out=far)
    last = np.empty(40, U8)
    cl.enqueue_copy(queue, last, buffer, src_offset=2 * pitch)
    assert [choice.source for choice in runtime.choices.values()] == ["pinned"]
    np.testing.assert_array_equal(last, host[2])
    np.testing.assert_array_equal(runtime.copy(far).get(), host)


def test_more_than_4_gi_elements(runtime, queue):
    if queue.device.global_mem_size < 2**35:
        pytest.skip("the device has too little memory")
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(0, 2, (2**22 + 3, 1), U8), rng.integers(0, 2, (1, 1031), U8)
    mask = runtime.logical_and(cla.to_device(queue, rows), cla.to_device(queue, columns))
    out = runtime.pad(runtime.concatenate([mask, cla.to_device(queue, rows)], axis=1), 1, "replicate")
    expected = np.pad(np.concatenate([rows[-50:] & columns, rows[-50:]], axis=1), ((0, 1), (1, 1)), "edge")
    np.testing.assert_array_equal(out[-51:].get(), expected)


@pytest.mark.parametrize("layout", ["rows", "shifts", "bits"])
@pytest.mark.parametrize("skew", [3, 4])
def test_host_memory_at_an_odd_address(runtime, layout, skew):
    for operator in ("copy", "logical"):
        check(runtime, long_rows(operator), random_config(layout, 0), skew)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_requantization_is_exact_on_every_value(queue, dtype):
    runtime, rng = lwstune.Runtime(queue), np.random.default_rng(1)
    # Some lanes of a word are looked up and some computed, so each value comes in every lane.
    values = np.arange(256).astype(dtype).repeat(4)
    array = cla.to_device(queue, values)
    runtime.pin(f"copy_{np.dtype(dtype).kind.replace('i', 's')}8_1024_1_requant", random_config("columns", 0))
    extremes = [((1e-15, 0), (1e15, 3)), ((1e15, 1), (1e-15, 3)), ((3e-15, 0), (6e-15, 0)), ((0.1, 65536), (60, 0))]
    for quant, out_quant in [*extremes, *((random_quantization(rng), random_quantization(rng)) for _ in range(400))]:
        got = runtime.copy(array, quant=quant, out_quant=out_quant).get()
        np.testing.assert_array_equal(got, requantized(values, quant, out_quant), f"{quant} to {out_quant}")
    assert "pinned" in {choice.source for choice in runtime.choices.values()}


@pytest.mark.parametrize("width", [2, 3, 5, 6, 8, 15, 16, 17, 31, 33, 75])
def test_every_pair_of_broadcasts(runtime, width):
    rng = np.random.default_rng(width)
    shapes = list(itertools.product((1, 5), (1, 131), (1, width)))
    for pair in itertools.combinations_with_replacement(shapes, 2):
        case = combined(rng, [truths(rng, U8, shape, "dense") for shape in pair], pick(rng, ["dense", "window"]))
        for layout in {"bits", "canvas"} & {*case.plan().traits.layouts}:
            check(runtime, case, Config((8,), {"LAYOUT": layout, "VEC": 16, "STEPS": 9}))


def test_words_that_are_narrower_than_a_constant(runtime):
    rng = np.random.default_rng(0)
    source = place(rng, np.dtype(np.uint64), (3,), "dense")
    options = {"mode": "constant", "value": 0x0102030405060708}
    answer = padded(source.array(), 20, **options)
    case = Case("pad", [source], place(rng, answer.dtype, answer.shape, "dense"), {"pad_width": 20, **options}, answer)
    check(runtime, case, Config((3,), {"LAYOUT": "columns", "VEC": 4, "STEPS": 16}))


def test_a_very_small_device(queue, monkeypatch):
    limits = {"max_group_size": 1, "max_local_size": (1, 1, 1), "max_parameter_size": 320, "local_memory": 1024}
    small = replace(Device.of(queue.device), kind="other", **limits)
    monkeypatch.setattr(Device, "of", lambda device: small)
    rng = np.random.default_rng(0)
    case = joined(rng, [place(rng, U8, (50, 3), "dense") for _ in range(6)], 1, requantize=True, style="dense")
    check(lwstune.Runtime(queue), case)
    launches = case.plan().launches(case.plan().default(small), small)
    assert len(launches) > 1
    assert {launch.local_size for launch in launches} == {(1,)}


def test_a_long_constant_run_of_misaligned_elements(runtime):
    rng = np.random.default_rng(0)
    source = place(rng, np.dtype(np.uint64), (2, 200), "dense")
    options = {"mode": "constant", "value": 0x0102030405060708}
    answer = padded(source.array(), 3, **options)
    out = Placed(np.zeros(answer.nbytes + 3, U8), dense(answer.dtype, answer.shape)._replace(offset=3))
    for layout in ("rows", "columns", "shifts"):
        check(runtime, Case("pad", [source], out, {"pad_width": 3, **options}, answer), random_config(layout, 0))


@pytest.mark.parametrize("width", [383, 384, 385, 448, 1021])
@pytest.mark.parametrize("operator", LONG_ROWS)
def test_streamed_runs_at_every_alignment(runtime, operator, width):
    case = long_rows(operator, width)
    for skew, steps in ((0, 1024), (3, 9)):
        check(runtime, case, Config((2,), {"LAYOUT": "streams", "VEC": 64, "STEPS": steps}), skew)
