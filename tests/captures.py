"""Stores winners for captured launches, so that a test need not depend on which config is fastest."""

import re

import numpy as np
import pyopencl as cl

from lwstune.capture.kernel_state import KernelState
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.identity import Identity, Origin
from lwstune.model.record import Conclusion, Evidence, Record
from lwstune.model.result import Result
from lwstune.model.rule import Conditions, Rule
from lwstune.store.store import Store


def store_rule(db, queue, program, name, size, action, mode="normal", **conditions):
    """It claims to take 1 ms in place of 3."""
    device, digest = Device.of(queue.device), KernelState(cl.Kernel(program, name)).source.digest
    when = Conditions(device.key, digest, name, **({"low": size, "high": size} | conditions))
    config_id, config = f"{name}_{size}_{len(conditions)}", Config(action.local_size)
    evidence = Evidence(config, 1000.0, (), frozenset(), Rule(config_id, when, action).to_json())
    conclusion = Conclusion(Result(config_id, config, 1000.0, Config(None), 3000.0), (), "", mode, (evidence,))
    Store(db).save(Record(device, Identity(config_id, name, digest, Origin.CAPTURED), "", conclusion=conclusion))


def rows_of(summary):
    """For each kernel: its launches, share, speed-up and outcome."""
    rows = re.findall(r"^(\w+) +(\d+) +([\d.]+%|-) +([\d.]+x|-)  (.*)$", summary, re.MULTILINE)
    return {kernel: (int(launches), *rest) for kernel, launches, *rest in rows}


def upload(queue, array):
    return cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)


def zeros(queue, count):
    return upload(queue, np.zeros(count, np.int32))


def download(queue, buffer, dtype=np.int32):
    array = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(queue, array, buffer)
    return array
