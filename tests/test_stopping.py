from lwstune.search import stopping
from lwstune.search.stopping import Overtime, Patience


def test_overtime_is_given_once_and_only_where_trials_are_cheap(monkeypatch):
    monkeypatch.setattr(stopping, "monotonic", lambda: 0.0)
    cheap, costly, within, beyond = Overtime(), Overtime(), Overtime(1.5), Overtime(0.5)
    assert [cheap.is_over(trials) for trials in (40, 71, 72)] == [False, False, True]
    monkeypatch.setattr(stopping, "monotonic", lambda: 1.0)
    assert [each.is_over(40) for each in (costly, within, beyond)] == [True, False, True]


def test_a_guess_that_holds_and_the_rapid_mode_each_settle_sooner():
    def fruitless_trials(record, **options):
        patience = Patience(1000, "gpu", **options)
        patience.add(100.0, asked=True, guessed=True)
        patience.add(record, asked=True, guessed=False)
        count = 0
        while patience.used() < 1:
            patience.add(record, asked=True, guessed=False)
            count += 1
        return count

    assert fruitless_trials(90, hurried=True) < fruitless_trials(98) < fruitless_trials(90) == 32
