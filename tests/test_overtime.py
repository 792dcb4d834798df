from lwstune.tuning.progress import Overtime


def test_cheap_trials_earn_two_more_batches_after_each_find(monkeypatch):
    monkeypatch.setattr("lwstune.tuning.progress.monotonic", iter([0, *[0.04] * 4]).__next__)
    overtime = Overtime()
    assert [overtime.batch(40) for _ in range(3)] == [16, 16, 0]
    overtime.postpone()
    assert overtime.batch(80) == 16


def test_costly_trials_earn_none(monkeypatch):
    monkeypatch.setattr("lwstune.tuning.progress.monotonic", iter([0, 4]).__next__)
    assert Overtime().batch(40) == 0
