import io

import numpy as np

from lwstune.opencl import shared_memory
from lwstune.worker import channel


def test_arrays_arrive_whole_and_shared_ones_skip_the_pipe():
    sent = [np.random.default_rng(size).integers(0, 256, size, np.uint8) for size in (0, 1, 300_001, 5000, 70_000)]
    kept, pipe = [*map(shared_memory.shared, sent[:-1]), sent[-1]], io.BytesIO()
    channel.send(pipe, ("load", (kept, 7)))
    pipe.seek(0)
    method, (received, number) = channel.receive(pipe, shared_memory.descriptor())
    assert (method, number) == ("load", 7)
    assert [each.tobytes() for each in received] == [each.tobytes() for each in sent]
    assert (pipe.tell() < 100_000) == (shared_memory.descriptor() is not None)


def test_shared_memory_is_not_handed_out_again_while_a_view_of_it_lives():
    view = shared_memory.shared(np.ones(100_000, np.uint8)).view(np.uint32)[5:]
    others = [shared_memory.shared(np.zeros(100_000, np.uint8)) for _ in range(3)]
    assert (view == 0x01010101).all()
    assert not np.any(others)
