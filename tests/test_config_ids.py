"""The config_ids of the built-in operators."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwstune import InputError
from lwstune.operators import concatenate, copy, fill_border, logical, pad
from lwstune.operators.catalog import OPERATORS, parse
from lwstune.operators.view import dense
from lwstune.operators.workloads import WORKLOADS
from operator_cases import CASES, random_case

U8, F16, F32 = map(np.dtype, (np.uint8, np.float16, np.float32))


def test_the_spellings_of_arm_compute_library():
    operations = {
        "concatenate_width_x2_f32_501_64_523_64": concatenate.plan(
            (dense(F32, (4, 16, 501)), dense(F32, (4, 16, 523))), None, -1
        ),
        "concatenate_width_x4_f16_64_784_128_784_32_784_32_784": concatenate.plan(
            tuple(dense(F16, (1, 28, 28, channels)) for channels in (64, 128, 32, 32)), None, 3
        ),
        "fill_image_borders_constant_f16_80_126_constant": fill_border.plan((), dense(F16, (128, 82)), 1),
        "elementwise_operation_AND_u8_1024_768": logical.plan((dense(U8, (3, 256, 1024)),) * 2, None, "and"),
    }
    for config_id, operation in operations.items():
        assert operation.identity.config_id == config_id
        assert parse(config_id).identity == operation.identity


def offsets(view, shape):
    """Each element's place in C order, counted from the 16-byte boundary at or below the first."""
    strides = [stride * (extent > 1) for extent, stride in zip(view.shape, view.strides, strict=True)]
    places = np.tensordot(np.array(strides, int), np.indices(view.shape), 1) + view.address % 16
    return np.broadcast_to(places, shape).ravel().tolist()


def work_of(operation):
    """Where each element of the output lies, and where it comes from. Values that cost nothing are left out."""
    shape = operation.output.shape
    out = offsets(operation.output, shape)
    if operation.kernel == "logical":
        return operation.operation, out, [offsets(view, shape) for view in operation.inputs]
    present = np.cumsum([view.size > 0 for view in operation.inputs])
    sources = [
        np.reshape(offsets(view, view.shape), view.shape).astype(np.uint64) * 64 + np.uint64(number)
        for view, number in zip(operation.inputs, present, strict=True)
    ]
    traced = np.reshape(out, shape).astype(np.uint64)
    changes = {"value": bytes([255] * 8)} if hasattr(operation, "value") else {"requantization": None}
    replace(operation, **changes).reference(sources, traced)
    return bool(getattr(operation, "requantization", None)), out, traced.ravel().tolist()


@pytest.mark.parametrize("operator", CASES)
def test_an_id_gives_back_the_same_work(operator):
    """So no two different problems share one."""
    for seed in range(400):
        operation = random_case(operator, seed, elements=100).plan()
        if operation.bytes_moved:
            parsed = parse(operation.identity.config_id)
            assert parsed.identity.config_id == operation.identity.config_id
            assert parsed.output.dtype == operation.output.dtype
            assert len(parsed.identity.coordinates) == len(operation.identity.coordinates)
            assert work_of(parsed) == work_of(operation), operation.identity.config_id


def test_whatever_changes_the_work_changes_the_id():
    plane, row = dense(U8, (8, 32)), dense(U8, (1, 32))
    operations = [
        copy.plan((plane,), None),
        copy.plan((plane._replace(offset=1),), None),
        copy.plan((plane,), plane._replace(skew=1)),
        copy.plan((plane,), plane._replace(strides=(40, 1))),
        copy.plan((plane,), None, (1, 0), (2, 0)),
        *(
            pad.plan((plane,), None, widths, mode)
            for widths in (1, (1, 0), (0, 1))
            for mode in ("constant", "replicate")
        ),
        *(
            fill_border.plan((), view, border)
            for view in (plane, dense(U8, (2, 8, 32)))
            for border in (1, (1, 2, 1, 0))
        ),
        *(
            logical.plan(pair, None, name)
            for pair in ((plane, plane), (plane, row), (row, plane))
            for name in ("and", "or")
        ),
        *(concatenate.plan((plane, plane), None, axis) for axis in (0, 1)),
    ]
    assert len({operation.identity.config_id for operation in operations}) == len(operations)


@pytest.mark.parametrize(
    ("config_id", "cause"),
    [
        ("", "look like"),
        ("copy_f32_10", "look like copy_f32"),
        ("copy_f32_10_20\n", "look like"),
        ("copy_f32_10_20_30", "did you mean copy_f32_10_600"),
        ("copy_f32_0_20", "nothing to write"),
        ("copy_f32_10_20_requant", "only uint8 and int8"),
        ("copy_u8_10_20_outby0x10", "overlap one another"),
        ("copy_u8_999999999999_999999999999", "no device can hold"),
        ("copy_u8_0_999999999999_999999999999_in0by1x1x1", "no device can hold"),
        ("concatenate_width_x2_f32_5_64_5_65", "differ in height"),
        ("concatenate_width_x3_f32_5_64_5_64", "did you mean concatenate_width_x2"),
        ("elementwise_operation_AND_f32_8_8", "uint8, int8 and bool"),
        ("fill_image_borders_constant_f16_80_126_replicate", "look like"),
        pytest.param("copy_u8_" + "9" * 2_000_000, "longer than", id="huge"),
    ],
)
def test_a_bad_id_is_refused_with_its_cause(config_id, cause):
    with pytest.raises(InputError, match=cause):
        parse(config_id)


@settings(max_examples=60)
@given(st.data())
@pytest.mark.parametrize("operator", OPERATORS, ids=lambda module: module.__name__.rpartition(".")[2])
def test_any_text_in_the_grammar_is_parsed_or_refused(operator, data):
    config_id = data.draw(st.from_regex(operator.PATTERN.replace("++", "+").replace("*+", "*"), fullmatch=True))
    with contextlib.suppress(InputError):
        assert parse(config_id).identity.config_id == config_id


def test_the_workloads():
    kernels = {name: [parse(config_id).kernel for config_id in ids] for name, ids in WORKLOADS.items()}
    assert set(kernels["starter"]) == {"copy", "pad", "fill_border", "concatenate", "logical"}
    assert kernels["googlenet"].count("concatenate") == 9
    assert kernels["densenet121"].count("concatenate") == 58
    assert all(len(set(ids)) == len(ids) for ids in WORKLOADS.values())
