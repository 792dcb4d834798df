"""Stores winners for captured launches, so that a test need not depend on which config is fastest."""

import numpy as np
import pyopencl as cl

from lwstune.capture.problem import DRIVERS_CHOICE, CapturedLaunch
from lwstune.capture.sources import recipe_of, source_of
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import Variant
from lwstune.model.record import Conclusion, Record
from lwstune.model.result import Result
from lwstune.store.store import Store


def store_winner(db, queue, program, name, size, local_size):
    source = source_of(recipe_of(cl.Kernel(program, name), queue.device))
    identity = CapturedLaunch(Variant(source, name), None, size, False).identity
    result = Result(identity.config_id, Config(local_size, {"guard": 0}), 1000.0, DRIVERS_CHOICE, 3000.0)
    Store(db).save(Record(Device.of(queue.device), identity, "", conclusion=Conclusion(result, (), "", "normal")))


def upload(queue, array):
    return cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)


def zeros(queue, count):
    return upload(queue, np.zeros(count, np.int32))


def download(queue, buffer, dtype=np.int32):
    array = np.empty(buffer.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(queue, array, buffer)
    return array
