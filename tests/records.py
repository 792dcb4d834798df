"""Made-up search records, for tests of what reads and writes the store."""

from lwstune.model.config import Config
from lwstune.model.device import Device, DeviceKey
from lwstune.model.problem import Identity, Origin
from lwstune.model.record import Conclusion, Record
from lwstune.model.result import Finalist, Result, Status, Trial


def device(name="Test GPU", driver="1.0"):
    return Device(DeviceKey("Test", name, driver), "gpu", 8, 256, (256, 256, 64), 2**15, 2**30, 2**28, 1024, 64)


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
