"""Stores winners for captured launches, so that a test need not depend on which config is fastest."""

import re

import numpy as np
import pyopencl as cl

from lwstune.capture.kernel_state import KernelState
from lwstune.capture.winners import checks_of
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.formula import divided_up, rounded_up
from lwstune.model.guard import Guard
from lwstune.model.identity import Identity, Origin
from lwstune.model.launch import Variant
from lwstune.model.record import Conclusion, Evidence, Record
from lwstune.model.result import Result
from lwstune.model.rule import Rule
from lwstune.model.source import Source
from lwstune.model.step import Computed, Step, all_given
from lwstune.store.store import Store


def rewrite_step(text, entry, argument_count, local_size=None, per_item=None, options=()):
    """A step along one axis. With `per_item`, the rewrite also takes the original size."""
    variant, arguments = Variant(Source.of(text, options), entry), all_given(argument_count)
    if per_item is None:
        return Step(variant, ("x",), local_size, arguments)
    global_size = rounded_up([divided_up("x", per_item)], local_size)
    return Step(variant, global_size, local_size, (*arguments, Computed("x", bytes(4))))


def regrouping_step(local_size, argument_count):
    return Step(None, ("x",), local_size, all_given(argument_count))


def rule_of(config_id, guard, step=None):
    return Rule(config_id, Config(step and step.local_size), guard, (step,) if step else ())


def store_rule(db, queue, program, name, size, step, mode="normal", **conditions):
    """It claims to take 1 ms in place of 3."""
    device, digest = Device.of(queue.device), KernelState(cl.Kernel(program, name)).source.digest
    guard = Guard(device.key, digest, name, **({"low": size, "high": size} | conditions))
    rule = rule_of(config_id := f"{name}_{size}_{len(conditions)}", guard, step)
    evidence = Evidence(rule.config, 1000.0, (), frozenset(), (rule,))
    conclusion = Conclusion(Result(config_id, rule.config, 1000.0, Config(None), 3000.0), (), "", mode, (evidence,))
    identity = Identity(config_id, name, digest, Origin.CAPTURED)
    Store(db).save(Record(device, identity, checks_of(allow_rounding=False), conclusion=conclusion))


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
