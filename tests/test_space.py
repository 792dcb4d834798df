import itertools
import pickle
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.counts import Counts
from lwstune.search.constraints import Constraint, constraints_of
from lwstune.search.expression import Expression
from lwstune.search.space import Space

HUGE = {f"P{number}": list(range(1, 11)) for number in range(12)}


def space_of(params, where, local_sizes=((8,),)):
    return Space(local_sizes, params, constraints_of(where, params))


names = st.sampled_from(["a", "b", "c", "local_x", "2", "3"])
comparisons = st.tuples(names, st.sampled_from(["<", "!=", "%", "* 2 >"]), names).map(" ".join)
conditions = comparisons | st.lists(comparisons, min_size=2, max_size=3).map(" or ".join)


@settings(max_examples=120)
@given(st.lists(conditions, max_size=4))
def test_skipping_and_remembering_give_what_checking_every_config_gives(where):
    params, sizes = {"a": [3, 1, 2], "b": [1, 2, 4], "c": [2, 5]}, [(1,), (4,), (2,)]
    space = space_of(params, where, sizes)
    every = [Config(size, {"a": a, "b": b, "c": c}) for a, b, c, size in itertools.product(*params.values(), sizes)]
    valid = [config for config in every if not space.refusal(config)]
    assert list(space) == valid
    assert set(map(space.grid.config, space.census.rows)) == set(valid)
    assert space.census.excluded == Counter(filter(None, map(space.refusal, every)))
    assert [c.params for c in space.variants(99)] == [key for key, _ in itertools.groupby(c.params for c in valid)]
    if valid:
        assert space.first() == valid[0]
    else:
        with pytest.raises(InputError, match="is false"):
            space.first()


def test_a_huge_space_is_counted_from_a_sample():
    space = space_of(HUGE, ["P0 == 7", lambda c: c.P5 + c.P11 > 18])
    assert space.first().params == dict.fromkeys(HUGE, 1) | {"P0": 7, "P5": 9, "P11": 10}
    assert space.census.valid == pytest.approx(3e9, rel=0.4)
    assert space.census.excluded["`P0 == 7` is false"] == pytest.approx(9e11, rel=0.02)
    assert space.variants(128) is None


def test_only_the_constraints_to_blame_are_named_and_few_configs_are_checked():
    calls = []
    never = Constraint("it is odd", lambda c: calls.append(1) or c.P11 < c.P10)
    space = Space([()], HUGE, [*constraints_of("P0 > 4 and P11 == 10", HUGE), never])
    with pytest.raises(InputError, match=r"of k is allowed: for every one, `P11 == 10` is false, or it is odd$"):
        space.first("k")
    assert len(calls) == 10


def test_a_function_that_reads_everything_is_given_up_on():
    with pytest.raises(InputError, match=r"where \(test_space.py:\d+\) is false"):
        space_of(HUGE, lambda c: sum(c.params.values()) < 0).first()


def test_a_lower_bound_that_few_configs_meet_is_met():
    space = space_of(HUGE, " + ".join(HUGE) + " >= 115")
    assert space.first().params == dict.fromkeys(HUGE, 10)
    assert len(space.census.rows) > 50
    assert space.allows(space.census.rows).all()


def test_functions_may_compare_and_copy_the_config():
    wanted = Config((2,), {"a": 3})
    for where in (lambda c: c in {wanted}, lambda c: wanted == c, lambda c: replace(c, params={**c.params}) == wanted):
        assert list(space_of({"a": [1, 3]}, where, [(1,), (2,)])) == [wanted]


def test_the_digest_follows_values_and_conditions_but_not_their_place():
    def digest(where, params=HUGE):
        return space_of(params, where).digest()

    def below(limit):
        return lambda c: c["P0"] < limit

    same = [
        digest(lambda c: c.P0 in {1, 2}),
        digest(lambda c: c.P0 in {1, 2}),
    ]
    others = [digest(below(3)), digest(below(4)), digest("P0 < 3"), digest("P0 < 3", HUGE | {"P1": [1]})]
    assert same[0] == same[1]
    assert len({*same, *others}) == 5


def test_expressions_make_lists_and_survive_pickling():
    expression = pickle.loads(pickle.dumps(Expression("[2**i for i in range(n)]\n + list(range(32, 97, 32))")))
    assert (expression.names, expression({"n": 3})) == ({"n"}, [1, 2, 4, 32, 64, 96])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("a <", "not an expression"),
        ("", "not an expression"),
        ("a = 1", "not an expression"),
        ("b > 1", "there is no b; use a, local_x"),
        ("a.real", "may not use a.real"),
        ("open('notes.txt')", "may not use open"),
        ("9 ** 9 ** 9", "bits"),
        ("a in range(10**30)", "at most 100,000"),
        ("1 / (a - 1)", "division by zero"),
        (lambda: 1, "where fails on 8 a=1 with TypeError"),
        (["a > 0", 3], "where holds 3"),
    ],
)
def test_a_bad_condition_is_named(where, message):
    with pytest.raises(InputError, match=message):
        space_of({"a": [1]}, where).first()


def test_counts_are_a_mapping_that_explains_itself_and_can_be_stored():
    counts = Counts({"ok": 3, "build_error": 1}, {"it is odd": 123456}, {"V=4": "it is odd"}, 7, estimated=True)
    assert counts == {"ok": 3, "build_error": 1, "excluded: it is odd": 123456}
    assert str(counts) == "3 ok, 1 build error, about 7 not tried, about 120,000 excluded"
    assert Counts.from_json(counts.to_json()).notes() == [
        "about 120,000 excluded because it is odd",
        "V=4 never ran: it is odd",
    ]
