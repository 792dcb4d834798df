"""Made-up search records, for tests of what reads and writes the store."""

from dataclasses import replace

import numpy as np

from lwstune.model.config import Config, size_text
from lwstune.model.device import Device, DeviceKey
from lwstune.model.guard import Guard
from lwstune.model.identity import Identity, Origin, Scalar
from lwstune.model.launch import Launch, Local, Memory, Sampler, Variant
from lwstune.model.record import Conclusion, Evidence, KernelRun, ProgramRun, Record
from lwstune.model.result import Finalist, Result, Status, Trial
from lwstune.model.rule import Declaration, Rule
from lwstune.model.size_range import Coverage, MeasuredSize, RangeConfig, SizeRange
from lwstune.model.source import Source
from lwstune.model.step import Step, all_given

SOURCE = Source('#include "taps.h"\nkernel void blur() {}\n', ("-DFAST",), (("/src/taps.h", "#define TAPS 3\n"),), "s1")


def device(name="Test GPU", driver="1.0"):
    key = DeviceKey("Test", name, driver, "OpenCL 3.0", 8)
    return Device(key, "gpu", 8, 256, (256, 256, 64), 2**15, 2**30, 2**28, 1024, 64)


def record(config_id="blur_64", *, on=None, digest="d1", kernel="blur", scale=6.0, local_size=(8, 4), time_us=10.0):
    default, winner = Config(None, {"VEC": 1}), Config(local_size, {"VEC": 4})
    trials = (
        Trial(default, Status.OK, (20.0, 21.0, 20.5)),
        Trial(winner, Status.OK, (time_us,) * 3),
        Trial(Config((1, 1), {"VEC": 8}), Status.WRONG, message="argument 1 differs"),
    )
    finalists = tuple(Finalist(trial.config, trial.samples_us) for trial in trials[:2])
    conclusion = Conclusion(Result(config_id, winner, time_us, default, 20.5), finalists, "space", "normal")
    identity = Identity(config_id, kernel, digest, Origin.USER, (scale,), 4096)
    return Record(on or device(), identity, "", trials, conclusion, copy_gbps=100.0)


def scalars(radius, step):
    return (Scalar(2, "i4", np.int32(radius).tobytes()), Scalar(3, "f4", np.float32(step).tobytes()))


def checked(*, radius=3, step=0.5, variant="", family="", origin=Origin.USER, **options):
    """A record whose winner needs this radius, and whose slower config serves any scalars."""
    plain, values = record(**options), scalars(radius, step)
    result = plain.conclusion.result

    def evidence(config, time_us, fixed):
        arguments = (Memory(0), None, *(each.value for each in values), Local(64), Sampler(True, 1, 2))
        launch = Launch(Variant(SOURCE, "blur", tuple(config.params.items())), (64, 64), config.local_size, arguments)
        guard = Guard(plain.device.key, SOURCE.digest, "blur", (64, 64), (64, 64))
        guard = guard.with_scalars((each.number, each.value) for each in values if each.number in fixed)
        declaration = None if origin == Origin.CAPTURED else Declaration(config, values)
        rule = Rule(result.config_id, config, guard, (Step(*launch[:3], all_given(len(arguments))),), declaration)
        return Evidence(config, time_us, (launch,), frozenset(fixed), (rule,))

    both = (evidence(result.config, result.time_us, {2}), evidence(Config((4, 4), {"VEC": 2}), 15.0, ()))
    return replace(
        plain,
        identity=replace(plain.identity, variant=variant, scalars=values, family=family, origin=origin, size=(64, 64)),
        conclusion=plain.conclusion._replace(evidence=both, default_digest="default"),
    )


def at_size(size, **options):
    """A record of the kernel that `size_range` is for."""
    made = record(f"blur_{size_text(size)}", **options)
    return replace(made, identity=replace(made.identity, family="f", size=size))


def size_range():
    configs = (
        RangeConfig(Config((8, 4), {"VEC": 4}), Coverage((16, 16), (4, 1), frozenset({(0, 0)}))),
        RangeConfig(Config((16, 1), {"VEC": 1}), Coverage((16, 16), (1, 1), frozenset({(0, 0)}))),
    )
    measured = (MeasuredSize((16, 16), 4.0, (3.0, 2.0)), MeasuredSize((256, 256), 80.0, (10.0, 40.0)))
    return SizeRange("blur", "f", "d1", (16, 16), (256, 256), configs, measured)


def program_run():
    kernels = (
        KernelRun("blur", device().key, 100, 3000.0, 1000.0, "8x4 VEC=4", ("blur_64",)),
        KernelRun("scan", device().key, 10, 1000.0, 1000.0, "it uses a barrier"),
    )
    return ProgramRun("app", 1.7e9, 2.5, kernels)
