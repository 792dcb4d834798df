"""`lwstune run` and `lwstune capture`: record a program, tune what it launched, and say what it gains."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from lwstune.capture import capture_file, layer, ready, startup
from lwstune.capture.capture_file import Recording
from lwstune.capture.child import interrupt_on_requests_to_end, run_child
from lwstune.capture.command import own_environment, program_name
from lwstune.capture.hot_launches import TOO_LIGHT, light_launches
from lwstune.capture.outcome import NOT_TUNED, Entry, kernel_runs
from lwstune.capture.private_folder import private_folder
from lwstune.capture.summary import prospect, summary_text, whole_run
from lwstune.capture.winners import Winners, checks_of
from lwstune.errors import DeviceError, InputError, StoreError
from lwstune.model.record import ProgramRun
from lwstune.store.captured import stored_runs
from lwstune.store.file import reading
from lwstune.tuning.ambient import MissTuner, cause_of

Say = Callable[[str], None]

_LEAST_OWN_SHARE = 0.1  # of a recorded run; snapshots that are taken side by side can add up to more than all of it


def run_program(
    command: Sequence[str], db: Path, tune: bool, budget: float | None, say: Say, allow_rounding: bool = False
) -> int:
    """Gives the program's exit status. No fault of ours, or of the database, stops the program or changes that."""
    with ExitStack() as cleanup:
        try:
            folder = cleanup.enter_context(private_folder())
            runtimes, notes = MissTuner(folder / "runtimes.log", budget), []
            try:
                variables = _prepare(folder, db, runtimes if tune else None, program_name(command), allow_rounding)
            except (StoreError, InputError) as error:
                variables, notes, tune = _prepare(folder, None, None), [cause_of(error)], False
        except OSError as error:
            say(f"lwstune: the program runs untouched, since no temporary files can be written: {error}")
            return run_child(command, own_environment()).status

        started_at = time.time()
        status, seconds, _, told_to_end = run_child(command, variables)
        run = ProgramRun(program_name(command), started_at, seconds, ())

        entries: list[Entry] = []
        try:
            deadline = time.monotonic() + (budget or math.inf) - runtimes.seconds_spent()
            recording = capture_file.read(folder) if layer.library() else startup.read(folder)
            run = run._replace(wall_seconds=max(seconds - recording.saving_seconds, _LEAST_OWN_SHARE * seconds))
            notes += [*_notes_on(recording), *runtimes.notes()]
            entries = _entries(recording, db)
            if tune and entries and not told_to_end:
                _tune(entries, db, deadline, run, say, allow_rounding)
            elif entries:
                _recall_reasons(entries, db, run.program)
                if not any(entry.winner for entry in entries):
                    notes += _prospect(entries, seconds)
                if any(each.outcome.startswith(NOT_TUNED) for each in entries):
                    notes.append("run with --tune to tune the rest")
        except KeyboardInterrupt:
            notes.append("tuning was stopped; what it had finished is stored, so run with --tune again to go on")
        except Exception as error:
            if cause_of(error) not in notes:
                notes.append(cause_of(error))
        say(summary_text(entries, notes, run.wall_seconds))
    return status


def capture_program(command: Sequence[str], folder: Path, max_bytes: int, say: Say) -> int:
    """Records the program as it is, with no winner applied, and gives its exit status."""
    if layer.library() is None:
        raise DeviceError(layer.why_not_started())
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new folder")
        # Nothing is tuned later unless it is saved now, so the program may be slowed as much as that takes.
        capture_file.create(folder, max_bytes, capture_file.UNLIMITED_SECONDS)
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; mend that, or name another folder") from None
    status = run_child(command, layer.environment(own_environment(), None, folder)).status
    recording = capture_file.read(folder)
    entries = [Entry(launch, reason="saved" if launch.snapshot else launch.unsaved) for launch in recording.launches]
    saved = any(each.launch.snapshot for each in entries)
    advice = [f"to tune what was saved, run: lwstune tune {folder}"] if saved else []
    say(summary_text(entries, [*_notes_on(recording), *advice]))
    return status


def _prepare(
    folder: Path, db: Path | None, tuner: MissTuner | None, program: str = "", allow_rounding: bool = False
) -> dict[str, str]:
    """Gives the program's environment. With a tuner for its runtimes, its other launches are saved for tuning."""
    variables, saves = own_environment(), tuner is not None
    if db:
        with reading(db):
            variables |= {"LWSTUNE_DB": str(db)} | (tuner.variables() if tuner else {})
    if layer.library() is None:
        return startup.environment(variables, folder, db, saves)
    winners = ready.winners_in(db, folder, checks_of(allow_rounding) if saves else None) if db else None
    seconds = capture_file.MAX_SECONDS
    # A short program with large buffers could otherwise never be tuned.
    if db and tuner and _lacked_time(db, program):
        seconds = min(seconds + (tuner.budget or math.inf), capture_file.UNLIMITED_SECONDS)
    capture_file.create(folder, capture_file.MAX_BYTES if saves else 0, seconds)
    return layer.environment(variables, winners, folder)


def _lacked_time(db: Path, program: str) -> bool:
    with suppress(Exception):  # a damaged row is no reason to stop the program
        runs = _runs_of(db, program)
        latest = (run for run in runs if run.started_at == runs[0].started_at)
        return any(capture_file.NO_TIME in kernel.outcome for run in latest for kernel in run.kernels)
    return False


def _runs_of(db: Path, program: str) -> list[ProgramRun]:
    """Its last tuning on each device, the newest first."""
    return [run for run in stored_runs(db) if run.program == program]


def _entries(recording: Recording, db: Path) -> list[Entry]:
    served = {launch.served_by for launch in recording.launches if launch.served_by}
    winners = Winners(db, served)
    return [Entry(each, winners.serving(each) if each.served_by else None) for each in recording.launches]


def _recall_reasons(entries: Sequence[Entry], db: Path, program: str) -> None:
    """Says why launches have no winner, wherever tuning again would give them none either."""
    winners, light = Winners(db), light_launches([entry.measured_us for entry in entries])
    kernels = (kernel for run in _runs_of(db, program) for kernel in run.kernels)
    reasons = {(each.device, each.kernel, key): reason for each in kernels for key, reason in each.reasons}
    reasons = {key: reason for key, reason in reasons.items() if reason != NOT_TUNED}
    for index, entry in enumerate(entries):
        if entry.outcome != NOT_TUNED:
            continue
        if reason := reasons.get((entry.launch.device, entry.launch.kernel, entry.key)):
            entry.reason = f"at the last tuning, {reason}"
        elif index in light and entry.default_us:
            entry.reason = TOO_LIGHT
        elif winners.know_kernel(entry.launch):
            entry.reason = f"{NOT_TUNED} for this size or these arguments"


def _tune(entries: Sequence[Entry], db: Path, deadline: float, run: ProgramRun, say: Say, allow_rounding: bool) -> None:
    from lwstune.capture.tuning import LaunchTuner

    interrupt_on_requests_to_end()  # so that the copies of the program's buffers are still deleted
    for note in _prospect(entries, run.wall_seconds):
        say(f"lwstune: {note}")
    tuner = LaunchTuner(db, say, allow_rounding)
    try:
        tuner.tune_heaviest(entries, deadline)
    finally:
        try:
            tuner.store.save_run(run._replace(kernels=tuple(kernel_runs(entries))))
        finally:
            ready.refresh(db)


def _prospect(entries: Sequence[Entry], wall_seconds: float) -> list[str]:
    kernel_seconds = sum(entry.default_us for entry in entries) / 1e6
    return [prospect(kernel_seconds, whole_run(entries, wall_seconds)[0])] if kernel_seconds else []


def _notes_on(recording: Recording) -> list[str]:
    notes = [] if recording.processes else [layer.why_not_started()]
    if recording.uncounted:
        notes.append(f"{recording.uncounted:,} launches were not counted, since the program has so many kinds")
    if recording.damaged:
        notes.append(f"{len(recording.damaged):,} launches were not recorded whole; see whether the disk is full")
    return notes
