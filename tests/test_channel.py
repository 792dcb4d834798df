import io
import os

import numpy as np
import pytest

from lwstune.worker import channel


@pytest.mark.parametrize("shared", [True, False])
def test_arrays_arrive_whole_whether_or_not_they_fit_the_shared_memory(monkeypatch, shared):
    monkeypatch.setattr(channel, "_SHARED_BYTES", 4096)
    descriptor, pipe = channel.shared_file() if shared else None, io.BytesIO()
    receiver = channel.Channel(pipe, descriptor and os.dup(descriptor))
    sent = [np.random.default_rng(size).integers(0, 256, size, np.uint8) for size in (0, 1, 3001, 5000, 1000, 100)]
    channel.Channel(pipe, descriptor).send(("load", (sent, 7)))
    pipe.seek(0)
    method, (received, number) = receiver.receive()
    assert (method, number) == ("load", 7)
    assert [each.tobytes() for each in received] == [each.tobytes() for each in sent]
    assert (pipe.tell() < 6000) == (descriptor is not None)
