"""`lwstune run` and `lwstune capture`: record a program, tune what it launched, and say what it gains."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import capture_file, layer, ready, startup
from lwstune.capture.capture_file import Recording
from lwstune.capture.child import interrupt_on_requests_to_end, run_child
from lwstune.capture.command import own_environment, program_name
from lwstune.capture.last_tuning import LastTuning
from lwstune.capture.outcome import Outcome, by_kernel, kernel_run
from lwstune.capture.private_folder import private_folder
from lwstune.capture.summary import advice, duration, prospect, summary_text
from lwstune.capture.winners import WinnerLookup, checks_of
from lwstune.errors import InputError, StoreError, cause_of
from lwstune.model.record import ProgramRun
from lwstune.store.file import reading
from lwstune.tuning.runtime_settings import MissTuner

Say = Callable[[str], None]

# Of a recorded run. Snapshots and builds that are made side by side can add up to more than all of it.
_LEAST_OWN_SHARE = 0.03
_NOTABLE_SHARE = 0.05  # of a run
_SNAPSHOT_SHARE, _MOST_SNAPSHOT_SECONDS = 0.25, 8.0  # of the budget


class Tuning(NamedTuple):
    """What `--tune` and its options ask for."""

    budget: float | None = None
    allow_rounding: bool = False


def run_program(command: Sequence[str], db: Path, tuning: Tuning | None, say: Say) -> int:
    """Runs the program and gives its exit status. No fault of ours, or of the database, stops it or changes that."""
    program, notes = program_name(command), []
    last = LastTuning(db, program)
    with ExitStack() as cleanup:
        try:
            folder = cleanup.enter_context(private_folder())
            runtimes = MissTuner(folder / "runtimes.log", tuning.budget if tuning else None)
            try:
                variables = _prepare(folder, db, tuning, last) | (runtimes.variables() if tuning else {})
            except (StoreError, InputError) as error:
                variables, notes, tuning = _prepare(folder, None, None, last), [cause_of(error)], None
        except OSError as error:
            say(f"lwstune: the program runs untouched, since no temporary files can be written: {error}")
            return run_child(command, own_environment()).status

        started_at = time.time()
        status, seconds, _, told_to_end = run_child(command, variables)
        ended_at = time.monotonic()

        outcomes: list[Outcome] = []
        try:
            recording = capture_file.read(folder) if layer.library() else startup.read(folder)
            notes += [*_notes_on(recording, seconds), *runtimes.notes()]
            only_this_time = recording.saving_seconds + recording.cached_build_seconds
            seconds = max(seconds - only_this_time, _LEAST_OWN_SHARE * seconds)
            winners = WinnerLookup(db, {launch.served_by for launch in recording.launches})
            outcomes = [Outcome(each, winners.serving(each) if each.served_by else None) for each in recording.launches]
            last.recall_speedups(outcomes)
            if tuning and outcomes and not told_to_end:
                spent = runtimes.seconds_spent() + min(recording.saving_seconds, _SNAPSHOT_SHARE * (tuning.budget or 0))
                deadline = ended_at + (tuning.budget or math.inf) - spent
                _tune(outcomes, db, ProgramRun(program, started_at, seconds, ()), deadline, tuning, say)
            elif outcomes:
                last.recall_reasons(outcomes)
                notes += advice(outcomes, seconds)
        except KeyboardInterrupt:
            notes.append("tuning was stopped; what it had finished is stored, so run with --tune again to go on")
        except Exception as error:
            if cause_of(error) not in notes:
                notes.append(cause_of(error))
        say(summary_text(outcomes, notes, seconds))
    return status


def capture_program(command: Sequence[str], folder: Path, max_bytes: int, say: Say) -> int:
    """Records the program as it is, with no winner applied, and gives its exit status."""
    layer.require_library()
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new folder")
        # Nothing is tuned later unless it is saved now, so the program may be slowed as much as that takes.
        capture_file.create(folder, max_bytes, capture_file.UNLIMITED_SECONDS)
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; mend that, or name another folder") from None
    status = run_child(command, layer.environment(own_environment(), None, folder)).status
    recording = capture_file.read(folder)
    outcomes = [Outcome(each, reason="saved" if each.snapshot else each.unsaved) for each in recording.launches]
    next_step = [f"to tune what was saved, run: lwstune tune {folder}"]
    has_saved = any(each.snapshot for each in recording.launches)
    say(summary_text(outcomes, [*_notes_on(recording), *(next_step if has_saved else [])]))
    return status


def _prepare(folder: Path, db: Path | None, tuning: Tuning | None, last: LastTuning) -> dict[str, str]:
    """Makes the folder ready for a recording, which has snapshots only for a tuning. Gives the program's variables."""
    variables, winners = own_environment(), None
    if db:
        with reading(db):
            variables["LWSTUNE_DB"] = str(db)
    if layer.library() is None:
        return startup.environment(variables, folder, db, saves=tuning is not None)
    if db:
        winners = ready.winners_in(db, folder, checks_of(tuning.allow_rounding) if tuning else None)
    if db and tuning:
        capture_file.create(folder, max_seconds=_snapshot_seconds(tuning, last))
    else:
        capture_file.create(folder, max_bytes=0)
    return layer.environment(variables, winners, folder)


def _snapshot_seconds(tuning: Tuning, last: LastTuning) -> float:
    """Gives the time by which snapshots may slow the program. After a run for which that was too little, it is more."""
    budget = min(tuning.budget or math.inf, capture_file.UNLIMITED_SECONDS)
    usual = min(budget * _SNAPSHOT_SHARE, _MOST_SNAPSHOT_SECONDS)
    return capture_file.MAX_SECONDS + (budget if last.lacked_time else usual)


def _tune(outcomes: Sequence[Outcome], db: Path, run: ProgramRun, deadline: float, tuning: Tuning, say: Say) -> None:
    from lwstune.capture.tuning import LaunchTuner

    interrupt_on_requests_to_end()  # so that the copies of the program's buffers are still deleted
    if kernel_seconds := sum(each.measured_seconds for each in outcomes):
        say(f"lwstune: {prospect(kernel_seconds, run.wall_seconds)}")
    tuner = LaunchTuner(db, say, tuning.allow_rounding)
    with ExitStack() as finish:
        finish.callback(ready.refresh, db)
        finish.callback(lambda: tuner.store.save_run(run._replace(kernels=tuple(map(kernel_run, by_kernel(outcomes))))))
        tuner.tune_heaviest(outcomes, deadline)


def _notes_on(recording: Recording, wall_seconds: float = math.inf) -> list[str]:
    notes = [] if recording.processes else [layer.why_not_started()]
    if (builds := recording.cached_build_seconds) > _NOTABLE_SHARE * wall_seconds:
        notes.append(f"the run's time leaves out {duration(builds)} for builds that the program caches")
    if recording.uncounted:
        notes.append(f"{recording.uncounted:,} launches were not counted, since the program has so many kinds")
    if recording.damaged:
        notes.append(f"{len(recording.damaged):,} launches were not recorded whole; see whether the disk is full")
    return notes
