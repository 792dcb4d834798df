"""The small problems that each new build of an operator must get right, and what runs when it does not."""

from dataclasses import replace

import pytest

import lwstune
from lwstune.compiler.sources import shipped_source
from lwstune.model.device import Device
from lwstune.model.source import Source
from lwstune.operators import schedule, self_test
from operator_cases import LAYOUTS, long_rows, random_case, random_config
from operator_runs import check


@pytest.fixture
def gpu(queue, monkeypatch):
    """The device of the tests, with a GPU's defaults."""
    device = replace(Device.of(queue.device), kind="gpu", local_memory=32768)
    monkeypatch.setattr(Device, "of", lambda _: device)
    return device


def miscompile(monkeypatch, right, wrong):
    def source(name):
        assert right in shipped_source(name).text
        return Source.of(shipped_source(name).text.replace(right, wrong))

    monkeypatch.setattr(schedule, "shipped_source", source)


@pytest.mark.parametrize(("operator", "layout"), LAYOUTS)
def test_every_variant_has_a_sample(gpu, operator, layout):
    for seed in range(60):
        operation = random_case(operator, seed).plan()
        for config in (random_config(layout, seed), operation.default(gpu)):
            for launch in operation.launches(config, gpu):
                assert self_test.tests_of(launch.variant, launch.local_size, gpu), launch.variant.defines


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("lanes->from[lane]", "lanes->from[0]"),
        ("#define MAX_FETCHED_STEPS 32", "#define MAX_FETCHED_STEPS 32\n#if VEC > UNIT\n#error\n#endif"),
    ],
)
def test_a_miscompiled_default_gives_way_to_a_plain_layout(queue, db, gpu, monkeypatch, right, wrong):
    miscompile(monkeypatch, right, wrong)
    case, runtime = long_rows("copy"), lwstune.Runtime(queue, db)
    assert case.plan().default(gpu)["VEC"] > 1
    with pytest.warns(UserWarning, match="may be slower"):
        check(runtime, case)
    assert [choice.params["VEC"] for choice in runtime.choices.values()] == [1]


def test_a_driver_that_miscompiles_every_layout_is_refused(queue, db, gpu, monkeypatch):
    miscompile(monkeypatch, "source.from = buffer + offset_of(array, point)", "source.from = buffer + array->start")
    with pytest.raises(lwstune.DeviceError, match="wrong answers"):
        check(lwstune.Runtime(queue, db), long_rows("copy"))


def test_a_big_endian_device_is_refused(gpu):
    operation = long_rows("copy").plan()
    with pytest.raises(lwstune.DeviceError, match="big-endian"):
        operation.launches(operation.default(gpu), replace(gpu, little_endian=False))


@pytest.mark.parametrize("local_memory", [12288, 16384, 32768, 49152])
def test_tiles_fit_the_local_memory(gpu, local_memory):
    device, tiled = replace(gpu, local_memory=local_memory), 0
    for seed in range(40):
        operation = random_case("interleave", seed).plan()
        for launch in operation.launches(lwstune.Config((256,), {"LAYOUT": "tiles", "VEC": 4, "STEPS": 256}), device):
            tiled += schedule.LAYOUTS[dict(launch.variant.defines)["LAYOUT"] - 1] == "tiles"
            assert launch.arguments[2].nbytes + 16 * 256 <= local_memory
    assert tiled > 20


def test_a_runtime_that_tunes_gets_past_a_miscompiled_default(queue, db, gpu, monkeypatch):
    miscompile(monkeypatch, "lanes->from[lane]", "lanes->from[0]")
    with pytest.warns(UserWarning, match="It runs"):
        check(lwstune.Runtime(queue, db, tune=True), long_rows("copy"))
