"""Evidence, variants, scalars, ranges and runs in the database."""

import stat
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np
import pytest

import lwstune
from lwstune.model.identity import Origin
from lwstune.model.launch import launch_digest
from lwstune.model.result import Status, Trial
from lwstune.store.captured import captured_rules, stored_runs
from lwstune.store.file import query, uri_of
from lwstune.store.listing import listing
from lwstune.store.merge import merge
from lwstune.store.ranges import stored_ranges
from lwstune.store.store import Store
from lwstune.store.subset import copy_winners
from lwstune.store.winners import Winners
from records import checked, device, program_run, record, scalars, size_range


def count(db, table):
    return query(db, f"SELECT count(*) AS n FROM {table}", {})[0]["n"]


def test_evidence_comes_back_with_the_same_launches(db):
    store, saved = Store(db), checked()
    store.save(saved)
    assert store.history(saved.device.key, saved.identity).conclusion == saved.conclusion
    (found,) = Winners(db, saved.device.key).results(replace(saved.identity, scalars=()))
    assert (found.scalars, found.default_digest) == (saved.identity.scalars, "default")
    ours, theirs = found.evidence[0].launches, saved.conclusion.evidence[0].launches
    assert launch_digest(ours) == launch_digest(theirs)
    assert vars(ours[0].variant.source) == vars(theirs[0].variant.source)


def test_history_offers_other_scalars_only_where_the_evidence_covers_them(db):
    store, saved = Store(db), checked(radius=3, step=0.5)
    store.save(saved)

    def history(values):
        return store.history(saved.device.key, replace(saved.identity, scalars=values))

    free, fixed = history(scalars(3, 9.0)), history(scalars(4, 0.5))
    assert (free.trials, free.conclusion) == ((), None)
    assert (free.covering.conclusion, free.covering.scalars) == (saved.conclusion, saved.identity.scalars)
    assert (fixed.covering, fixed.trials, fixed.guesses) == (None, (), (saved.conclusion.result.config,))
    retyped = (scalars(3, 0.5)[0], scalars(3, 0.5)[1]._replace(dtype="i4", value=np.int32(1).tobytes()))
    assert history(retyped).covering is None


def test_a_failure_at_other_scalars_narrows_the_evidence_and_survives_a_merge(db, tmp_path):
    store, saved, older = Store(db), checked(), tmp_path / "older.db"
    store.save(saved)
    merge(older, [db])
    other = checked(step=7.0)
    store.save(replace(other, trials=(Trial(saved.conclusion.result.config, Status.WRONG),), conclusion=None))
    merge(older, [db])
    for path in (db, older):
        (found,) = Winners(path, saved.device.key).results(saved.identity)
        assert [each.fixed_scalars for each in found.evidence] == [{2, 3}, set()]


def test_merging_an_older_copy_does_not_bring_back_a_winner_that_failed(db, tmp_path):
    store, saved, older = Store(db), checked(), tmp_path / "older.db"
    store.save(saved)
    merge(older, [db])
    store.save(replace(saved, trials=(Trial(saved.conclusion.result.config, Status.WRONG),), conclusion=None))
    merge(db, [older])
    assert listing(db) == []


def test_a_slower_config_that_fails_loses_its_evidence(db):
    store, saved = Store(db), checked()
    store.save(saved)
    store.save(replace(saved, trials=(Trial(saved.conclusion.evidence[1].config, Status.CRASH),), conclusion=None))
    assert Winners(db, saved.device.key).results(saved.identity)[0].evidence == saved.conclusion.evidence[:1]


def test_only_a_newer_digest_or_driver_makes_a_result_stale(db):
    store, small = Store(db), device()
    large = replace(small, key=small.key._replace(compute_units=64))
    for each in (checked(variant="a"), checked(variant="a", radius=9), checked(variant="b"), checked(on=large)):
        store.save(each)
    assert [row["stale"] for row in listing(db)] == [False] * 4
    store.save(checked(variant="a", digest="edited"))
    assert lwstune.results(db).query("stale").variant.tolist() == ["a", "a"]
    store.save(checked(on=replace(small, key=small.key._replace(version="OpenCL 3.0 r2"))))
    assert sorted(lwstune.results(db).query("not stale").compute_units) == [8, 64]


def test_neighbours_share_a_family(db):
    store = Store(db)
    for scale, family in ((2, "f"), (9, "f"), (7, "g")):
        store.save(checked(config_id=f"blur_{scale}", scale=scale, family=family))
    found = Winners(db, device().key).neighbours(checked(scale=7, family="f").identity)
    assert [each.result.config_id for each in found] == ["blur_9", "blur_2"]


def test_the_rules_of_captured_launches_come_winner_first(db):
    store = Store(db)
    store.save(saved := checked(origin=Origin.CAPTURED))
    store.save(checked(config_id="other"))
    assert [each.rule for each in captured_rules(db)] == [each.rules[0] for each in saved.conclusion.evidence]
    assert captured_rules(db, "test gpu", "blur_*", ["blur_64"]) == captured_rules(db)
    assert captured_rules(db, "board") == captured_rules(db, pattern="pad") == captured_rules(db, config_ids=[]) == []


def test_a_range_is_found_until_its_source_changes_and_yields_to_later_results(db):
    store, saved, winners = Store(db), size_range(), Winners(db, device().key)
    store.save(checked(config_id="before", family="f"))
    store.save_range(device(), saved)
    store.save(checked(config_id="after", family="f"))
    assert (winners.ranges("f", "d1"), winners.ranges("f", "d2")) == ([saved], [])
    assert winners.tuned_since("f", saved) == {"after"}
    store.save_range(device(), replace(saved, digest="d2", high=(512, 512)))
    assert [each.stale for each in stored_ranges(db)] == [True, False]


@pytest.fixture
def full(db):
    store = Store(db)
    store.save(checked())
    store.save(record("other", kernel="other"))
    store.save_range(device(), size_range())
    store.save_run(program_run())
    return db


def test_merging_carries_every_table(full, tmp_path):
    merged = tmp_path / "merged.db"
    Store(merged).save(record("first", on=device("Another GPU")))
    for _ in range(2):
        merge(merged, [full])
    assert Winners(merged, device().key).results(checked().identity)[0].evidence == checked().conclusion.evidence
    assert Winners(merged, device().key).ranges("f", "d1") == [size_range()]
    assert stored_runs(merged) == [program_run()]


def test_a_copy_of_winners_holds_their_sources_and_no_others(full, tmp_path):
    ids = lwstune.results(full).set_index("config_id").problem_id.to_dict()
    copy_winners(full, tmp_path / "a.db", [ids["blur_64"]])
    copy_winners(full, tmp_path / "b.db", [ids["other"]], [each.id for each in stored_ranges(full)])
    assert Winners(tmp_path / "a.db", device().key).results(checked().identity)[0].evidence
    assert (count(tmp_path / "b.db", "kernel_sources"), count(tmp_path / "b.db", "size_ranges")) == (0, 1)


def test_forgetting_a_kernel_takes_its_sources_ranges_and_runs(full):
    tables = ("kernel_sources", "size_ranges", "program_runs")
    assert Store(full).forget("other") == 1
    assert [count(full, table) for table in tables] == [1, 1, 1]
    assert Store(full).forget("blur") == 2
    assert [count(full, table) for table in tables] == [0, 0, 0]


def test_a_new_database_and_its_journal_are_private_and_an_old_one_keeps_its_permissions(db):
    with Store(db).transaction() as connection:
        connection.exec_driver_sql("CREATE TABLE notes (text)")
        assert [stat.S_IMODE(path.stat().st_mode) for path in db.parent.glob(f"{db.name}*")] == [0o600, 0o600]
    db.chmod(0o664)
    Store(db).save(record())
    assert stat.S_IMODE(db.stat().st_mode) == 0o664


def test_a_windows_network_path_has_no_host_in_its_uri():
    assert uri_of(PureWindowsPath(r"\\server\share\a b.db")) == "file:////server/share/a%20b.db"
    assert uri_of(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"
