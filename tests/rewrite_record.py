"""A made-up record of a program's launch whose winner is a rewrite."""

from dataclasses import replace

from lwstune.model.choices import unchanged
from lwstune.model.config import Config
from lwstune.model.guard import Guard
from lwstune.model.identity import Origin
from lwstune.model.launch import Memory, Variant
from lwstune.model.record import Evidence
from lwstune.model.result import Status, Trial
from lwstune.model.rule import Rule
from lwstune.model.source import Source
from lwstune.model.step import Step, all_given
from records import record

MARKUP = "</script><!--<img src=x onerror=alert(1)><a href='x'>{{7*7}}%{x}&amp;"
ORIGINAL = f"// {MARKUP}\n" * 80 + "kernel void scale(global int *a, int n) { a[get_global_id(0)] *= n; }\n"
REWRITTEN = "kernel void scale(global int4 *a, int n) { if (get_global_id(0) < 250) a[get_global_id(0)] *= 3; }\n"
WORDS = "local size 64, 4 work-items in lockstep, constants compiled in"


def rewritten():
    """A program's launch of ORIGINAL, whose winner is REWRITTEN."""
    default = unchanged((1000,), None)
    winner = Config((64,), {**default.params, "rewritten": 1, "constants": 1, "items_x": 4})
    made, three = record("scale_1000", kernel="scale"), (3).to_bytes(4, "little")
    before, after = (Variant(Source.of(text, ()), "scale") for text in (ORIGINAL, REWRITTEN))
    guard = Guard(made.device.key, before.source.digest, "scale", (1000,), (1000,), scalars=((1, three),))
    step, original = Step(after, (256,), (64,), all_given(2)), Step(before, ("x",), None, all_given(2))
    rule = Rule("scale_1000", winner, guard, (step,), replaced=(original,))
    evidence = Evidence(winner, 10.0, (step.launch((1000,), (Memory(0), three)),), frozenset(), (rule,))
    result = replace(made.conclusion.result, config=winner, default=default)
    return replace(
        made,
        identity=replace(made.identity, origin=Origin.CAPTURED, size=(1000,)),
        trials=(Trial(default, Status.OK, (20.5,)), Trial(winner, Status.OK, (10.0,))),
        conclusion=made.conclusion._replace(result=result, finalists=(), evidence=(evidence,)),
    )
