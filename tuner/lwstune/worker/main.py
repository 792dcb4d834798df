"""The worker process. It reads pickled calls from standard input, and ends as soon as its parent does."""

from __future__ import annotations

import gc
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from typing import IO, Any, NoReturn

import pyopencl as cl

from lwstune.errors import Error
from lwstune.model.data import Bytes
from lwstune.model.result import Status
from lwstune.worker import channel, watchdog
from lwstune.worker.channel import Call
from lwstune.worker.messages import Question, TrialFailed
from lwstune.worker.service import Service


def main() -> NoReturn:
    gc.freeze()
    gc.enable()
    watchdog.enable()
    requests, replies, shared_file = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), int(sys.argv[1])
    # On Windows a library that loads asks about standard input, and hangs if another thread is reading it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # A kernel's printf must reach neither the replies nor the user's terminal.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Call] = queue.SimpleQueue()

    def reply(value: Any) -> None:
        pickle.dump(value, replies, protocol=5)
        replies.flush()

    def ask(region: int, expected: Bytes, actual: Bytes) -> bool:
        with watchdog.deadline(0):
            reply(Question(region, expected, actual))
            return bool(answers.get()[1][0])

    threading.Thread(target=_follow_parent, args=(os.getppid(),), daemon=True).start()
    service = Service(ask)
    try:
        # The first call loads the drivers, and nothing is read meanwhile.
        reply(_answer(service, *channel.receive(requests, shared_file)))
        threading.Thread(target=_receive, args=(requests, shared_file, calls, answers), daemon=True).start()
        while True:
            reply(_answer(service, *calls.get()))
    finally:
        # An orderly exit would wait for the driver, which may be stuck.
        traceback.print_exc()
        os._exit(3)


def _answer(service: Service, method: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return getattr(service, method)(*arguments)
    except (TrialFailed, Error) as failure:
        return failure.with_traceback(None)
    except (cl.Error, MemoryError) as error:
        return TrialFailed(Status.CRASH, f"the device failed: {error or 'out of memory'}", fatal=True)


def _receive(
    requests: IO[bytes], shared_file: int, calls: queue.SimpleQueue[Call], answers: queue.SimpleQueue[Call]
) -> NoReturn:
    try:
        while True:
            call = channel.receive(requests, shared_file)
            (answers if call[0] == "answer" else calls).put(call)
            del call  # which would keep a problem's data mapped
    finally:
        traceback.print_exc()
        os._exit(3)


def _follow_parent(parent: int) -> NoReturn:
    """Ends this process with its parent. The pipe does not show that while a fork of the parent keeps it open."""
    while os.getppid() == parent:
        time.sleep(0.25)
    os._exit(3)
