from lwstune.search.stopping import Overtime


def overtime_after(monkeypatch, seconds):
    monkeypatch.setattr("lwstune.search.stopping.monotonic", lambda: 0)
    overtime = Overtime()
    monkeypatch.setattr("lwstune.search.stopping.monotonic", lambda: seconds)
    return overtime


def test_cheap_trials_go_on_for_32_more_each_time_the_search_settles(monkeypatch):
    overtime = overtime_after(monkeypatch, 0.04)
    steps = [(True, 40), (True, 71), (False, 72), (True, 100), (True, 131), (True, 132)]
    assert [overtime.is_over(*step) for step in steps] == [False] * 5 + [True]


def test_costly_trials_stop_as_soon_as_it_settles(monkeypatch):
    overtime = overtime_after(monkeypatch, 4)
    assert [overtime.is_over(settled, 40) for settled in (False, True)] == [False, True]
