"""Who gets which problem, and when. Scripted targets stand for the racks that no test machine has."""

import threading
import time
from dataclasses import replace

import pytest

import lwstune
from lwstune.fleet.job import Job
from lwstune.fleet.scheduler import JobScheduler
from lwstune.fleet.targets import DeviceLocation, FixedPool
from lwstune.model.options import TuneOptions
from lwstune.operators.catalog import parse
from records import device, record

JOBS = [Job(parse(f"copy_u8_{width}_4")) for width in range(8, 14)]


class Scripted:
    def __init__(self, kind, place, act=lambda target, job: None):
        self.name, self.device, self.place, self._act = kind, device(kind), place, act
        self.budgets = []

    def tune(self, job, options, stopping):
        self._act(self, job)
        self.budgets.append(options.budget)
        return record(job.problem.identity.config_id).conclusion.result


def card(number, machine="rack"):
    return DeviceLocation(machine, f"slot {number}", on_host=False)


def run(targets, jobs=JOBS, budget=None):
    job_scheduler = JobScheduler(jobs, TuneOptions(budget=budget), print, time.monotonic())
    job_scheduler.run(FixedPool(targets), print)
    return job_scheduler


def test_identical_devices_share_the_problems_side_by_side():
    together = threading.Barrier(3, timeout=30)
    places = [card(0), card(1), DeviceLocation("board", "cpu", on_host=True)]
    targets = [Scripted("A", place, lambda *_: together.wait()) for place in places]
    assert [outcome.identity for outcome in run(targets, budget=1000).outcomes] == [j.problem.identity for j in JOBS]
    assert [len(target.budgets) for target in targets] == [2, 2, 2]
    assert targets[0].budgets[0] == pytest.approx(500, rel=0.1)


def test_devices_that_would_disturb_one_another_take_last_starts():
    active, met = set(), set()

    def act(target, _):
        active.add(target.name)
        time.sleep(0.005)
        met.add(frozenset(active))
        active.remove(target.name)

    places = {
        "cpu": DeviceLocation("rack", "cpu", on_host=True),
        "card": card(0),
        "same card": card(0),
        "other": card(1),
    }
    assert len(run([Scripted(name, place, act) for name, place in places.items()]).outcomes) == 4 * len(JOBS)
    assert not any(("cpu" in names and len(names) > 1) or {"card", "same card"} <= names for names in met)


def test_a_problem_that_kills_its_targets_is_given_up():
    def act(_, job):
        if job is JOBS[0]:
            raise lwstune.DeviceError("gone")

    job_scheduler = run([Scripted("A", card(number), act) for number in range(5)])
    assert len(job_scheduler.outcomes) == len(JOBS) - 1
    assert [failure[:19] for failure in job_scheduler.failures] == ["gave up copy_u8_8_4"]


def test_one_failure_does_not_stop_the_rest():
    def act(_, job):
        if job is JOBS[2]:
            raise lwstune.TuningError("no config is right")

    job_scheduler = run([Scripted("A", card(0), act)])
    assert len(job_scheduler.outcomes) == len(JOBS) - 1
    assert job_scheduler.failures == ["A: no config is right"]


def test_a_problem_is_refused_beforehand_only_if_no_device_holds_it():
    small, large = Scripted("small", card(0)), Scripted("large", card(1))
    small.device = replace(small.device, max_allocation=2**20)
    jobs = [JOBS[0], Job(parse("copy_u8_2048_2048"))]
    with pytest.raises(lwstune.InputError, match="too large"):
        run([small], jobs)
    assert not small.budgets
    assert sum(outcome.device.name == "large" for outcome in run([small, large], jobs).outcomes) == 2
