"""The matchers in Python and in C take the same rule for a call, and make the same launches of it."""

import random
import shutil
import struct
import subprocess
from collections import Counter
from dataclasses import replace

import pytest

from layer_runs import compile_c
from lwstune.model.data import Binding
from lwstune.model.device import DeviceKey
from lwstune.model.formula import AXES, divided_up, evaluate, evaluate_all
from lwstune.model.guard import Call, Extents, Guard, Remainders
from lwstune.model.launch import Local, Memory, Sampler, ScratchMemory, Variant
from lwstune.model.source import Source
from lwstune.model.step import Computed, Given, Step
from lwstune.store.packed_rules import packed, rule_fields

DEVICE = DeviceKey("platform", "name", "driver")
VARIANTS = [Variant(Source.of(""), name) for name in ("own", "first", "second")]
CONDITIONS = ("size", "local_size", "offset", "remainders", "scalars", "extents", "buffers")


class Generator(random.Random):
    """Makes a call, and guards that hold for it or miss it narrowly."""

    def call(self):
        axes = self.randint(1, 3)
        size = tuple(self.choice([self.randint(1, 40), self.randint(1, 20_000)]) for _ in range(axes))
        arguments = [self.argument(size) for _ in range(self.randint(0, 6))]
        extents = [self.shape(size) if isinstance(each, Binding) else None for each in arguments]
        return Call(DEVICE, "program", "own", size, arguments, self.sizes(axes, 1), self.sizes(axes, 0), extents)

    def sizes(self, axes, least):
        return self.choice([None, tuple(self.randint(least, 2) for _ in range(axes))])

    def shape(self, size):
        return self.choice([None, size[::-1], (4 * size[0],)])

    def argument(self, size):
        memory = Binding(self.randint(0, 2), self.choice([0, 0, 4, 64]), self.choice([60, 64, 128]))
        integer = Computed(self.formula(len(size), signed=True), bytes(self.choice([1, 2, 4, 8]))).at(size)
        return self.choice([memory, memory, memory, integer, self.randbytes(12), Local(size[0]), None])

    def formula(self, axes, signed=False):
        def term():
            factor = self.choice([AXES[self.randrange(axes)], self.randint(1, 300)])
            product = ("*", factor, self.choice([*AXES[:axes], 1, 4]))
            return self.choice([factor, product, divided_up(product, self.randint(2, 9))])

        return self.choice([term(), ("+", term(), ("*", self.randint(-9 if signed else 0, 9), term()))])

    def formula_for(self, value, size):
        formula = self.formula(len(size), signed=True)
        return ("+", formula, value - evaluate(formula, size))

    def slip(self):
        return self.choice([-1, 1]) if self.random() < 0.06 else 0

    def guard(self, call):
        low = tuple(max(extent - self.choice([0, 5]) + self.slip(), 1) for extent in call.size)
        high = tuple(extent + self.choice([0, 2**40]) + self.slip() for extent in call.size)
        guard = Guard(DEVICE, "program", "own", low, high, (), call.local_size, call.offset)
        if self.slip():
            guard = replace(guard, local_size=self.sizes(len(low), 1))
        if self.slip():
            guard = replace(guard, offset=self.sizes(len(low), 0))
        if self.slip() and len(low) < 3:
            guard = replace(guard, low=(*low, 1), high=(*high, 1), local_size=None, offset=None)
        numbers = range(len(call.arguments) + bool(self.slip()))
        return replace(
            guard,
            remainders=tuple(self.remainders(call.size) for _ in range(self.randint(0, 2))),
            scalars=tuple(filter(None, (self.scalar(call, number) for number in numbers))),
            extents=tuple(filter(None, (self.extents(call, number) for number in numbers))),
            **self.memory(call),
        )

    def remainders(self, size):
        of = tuple(self.formula(len(size), signed=True) for _ in range(self.randint(1, 3)))
        moduli = tuple(self.choice([1, 2, 3, 16, 256]) for _ in of)
        right = [(value + self.slip()) % by for value, by in zip(evaluate_all(of, size), moduli, strict=True)]
        others = [tuple(map(self.randrange, moduli)) for _ in range(self.randint(0, 3))]
        return Remainders(of, moduli, frozenset([tuple(right), *others]))

    def scalar(self, call, number):
        given = call.arguments[number] if number < len(call.arguments) else None
        if self.slip():
            return number, self.choice([bytes(4), Local(4), given[:1] if isinstance(given, bytes) else b"\1"])
        if isinstance(given, Local):
            return number, self.choice(
                [given, Computed(self.formula_for(given.nbytes + self.slip(), call.size), given)]
            )
        if isinstance(given, bytes) and len(given) <= 8:
            value = struct.unpack({1: "b", 2: "h", 4: "i", 8: "q"}[len(given)], given)[0]
            return number, self.choice([given, Computed(self.formula_for(value + self.slip(), call.size), given)])
        return (number, given) if isinstance(given, bytes) and self.random() < 0.5 else None

    def extents(self, call, number):
        shape = call.extents[number] if number < len(call.extents) else None
        if self.slip():
            shape = self.shape(call.size)
        if shape is None:
            return None
        formulas = tuple(self.formula_for(extent + self.slip(), call.size) for extent in shape)
        return Extents(number, formulas, or_longer=len(shape) == 1 and self.random() < 0.5)

    def memory(self, call):
        given = call.arguments
        buffers = tuple(n for n, each in enumerate(given) if isinstance(each, Binding) != bool(self.slip()))
        firsts = {n: next(first for first in buffers if given[first] == given[n]) for n in buffers}
        if self.slip() and buffers:
            firsts[buffers[-1]] = self.choice([buffers[0], buffers[-1]])
        aliases = tuple((later, first) for later, first in firsts.items() if later != first)
        stated = {"buffers": buffers, "alignment": self.choice([1, 4, 16]), "aliases": self.choice([None, aliases])}
        return self.choice([{}, stated, stated])

    def step(self, call):
        axes, formula = self.randint(1, 3), lambda: self.formula(len(call.size))
        kinds = [
            *map(Given, range(len(call.arguments))),
            Computed(self.formula(len(call.size), signed=True), bytes(self.choice([1, 2, 4, 8]))),
            Computed(formula(), Local(1)),
            Computed(formula(), ScratchMemory(2, 1, "f4")),
            *(ScratchMemory(1, 300, "i4"), Local(200), Sampler(True, 1, 2), self.randbytes(16), None),
        ]
        arguments = tuple(self.choices(kinds, k=self.randint(0, 5)))
        variant = self.choice([None, *VARIANTS[1:]])
        return Step(variant, tuple(formula() for _ in range(axes)), self.sizes(axes, 1), arguments, self.sizes(axes, 0))


def by_axis(size, local_size, offset):
    return list(zip(size, local_size or (0,) * len(size), offset or (0,) * len(size), strict=True))


def call_fields(call):
    """As tests/layer/match.c reads them."""
    fields = [len(call.size), *sum(by_axis(call.size, call.local_size, call.offset), ()), len(call.arguments)]
    for argument, extents in zip(call.arguments, call.extents, strict=True):
        value = argument if isinstance(argument, bytes) else b""
        is_local = isinstance(argument, Local)
        place = (call.arguments.index(argument) + 1, *argument) if isinstance(argument, Binding) else (0, 0, 0, 0)
        fields += [value, argument.nbytes if is_local else len(value), is_local, *place]
        fields += [len(extents or ()), *(extents or ())]
    return fields


def argument_text(argument):
    match argument:
        case Memory(number):
            return f"0:{number}:0:"
        case bytes():
            return f"1:0:{len(argument)}:{argument.hex()}"
        case Local(nbytes):
            return f"2:0:{nbytes}:"
        case ScratchMemory(number, nbytes):
            return f"3:{number}:{nbytes}:"
        case Sampler():
            return f"4:0:12:{struct.pack('=3I', *argument).hex()}"
    return "5:0:0:"


def python_answer(call, rules):
    """As tests/layer/match.c prints it."""
    number = next((number for number, (guard, _) in enumerate(rules) if guard.holds(call)), -1)
    words = [number]
    for step in rules[number][1] if number >= 0 else ():
        launch = step.launch(call.size, list(map(Memory, range(len(call.arguments)))), VARIANTS[0])
        words += ["|", VARIANTS.index(launch.variant)]
        words += ["{}/{}+{}".format(*axis) for axis in by_axis(*launch[1:3], launch.global_offset)]
        words += map(argument_text, launch.arguments)
    return " ".join(map(str, words))


def deciding_conditions(guard, call):
    """Those that alone keep the guard from holding."""
    relaxed = {
        "size": {"low": call.size, "high": call.size} if len(guard.low) == len(call.size) else {},
        "local_size": {"local_size": call.local_size},
        "offset": {"offset": call.offset},
        "buffers": {"buffers": (), "aliases": None},
    }
    deciding = (name for name in CONDITIONS if replace(guard, **relaxed.get(name, {name: ()})).holds(call))
    return [] if guard.holds(call) else list(deciding)


@pytest.fixture(scope="module")
def c_answers(tmp_path_factory):
    """Puts cases to the matcher in C. Each is a call, and a list of guards with their steps."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    folder = tmp_path_factory.mktemp("matcher")
    program = compile_c("match.c", folder / "match", "-O0", "-fsanitize=undefined", "-fno-sanitize-recover=all")

    def ask(cases):
        fields = []
        for call, rules in cases:
            encoded = [field for guard, steps in rules for field in rule_fields(guard, steps, VARIANTS.index)]
            fields += [*call_fields(call), packed(encoded)]
        (folder / "cases").write_bytes(packed(fields))
        return subprocess.check_output([program, folder / "cases"], text=True).splitlines()

    return ask


def test_python_and_c_take_the_same_rule_and_make_the_same_launches(c_answers):
    generator, cases = Generator(24), []
    for _ in range(2500):
        call = generator.call()
        rules = [(generator.guard(call), [generator.step(call) for _ in range(generator.randint(0, 2))]) for _ in "ab"]
        cases.append((call, rules))
    answers = c_answers(cases)

    for (call, rules), answer in zip(cases, answers, strict=True):
        assert answer == python_answer(call, rules), (call, rules)
    taken = Counter(answer.split()[0] for answer in answers)
    assert min(taken[number] for number in ("-1", "0", "1")) > 300
    assert sum(answer.count("|") > 1 for answer in answers) > 300
    decided = Counter(name for call, rules in cases for name in deciding_conditions(rules[0][0], call))
    assert min(decided[name] for name in CONDITIONS) > 10


def overflows(formula, size):
    parts = formula[1:] if isinstance(formula, tuple) else ()
    return abs(evaluate(formula, size)) > 9e18 or any(overflows(part, size) for part in parts)


@pytest.mark.parametrize("place", ["remainders", "scalars", "global_size", "argument"])
def test_c_agrees_on_huge_numbers_and_gives_up_rather_than_wrap_around(c_answers, place):
    generator, cases, too_large = Generator(28), [], []
    for _ in range(400):
        size = tuple(generator.randint(1, 2 ** generator.choice([4, 30, 31, 32, 33, 62])) for _ in AXES)
        formula = generator.formula(3, signed=place != "global_size")
        integer = Computed(formula, bytes(generator.choice([4, 8])))
        call = Call(DEVICE, "program", "own", size, [integer.at(size)], extents=[None])
        conditions = {
            "remainders": (Remainders((formula,), (7,), frozenset([(evaluate(formula, size) % 7,)])),),
            "scalars": ((0, integer),),
        }
        guard = Guard(DEVICE, "program", "own", size, size, **{place: conditions[place]} if place in conditions else {})
        step = Step(None, (formula if place == "global_size" else 1,), None, (integer,) if place == "argument" else ())
        cases.append((call, [(guard, [step])]))
        too_large.append(overflows(formula, size))

    for case, answer, gives_up in zip(cases, c_answers(cases), too_large, strict=True):
        assert (answer == "-1" or answer.endswith("failed")) if gives_up else answer == python_answer(*case), case
    assert 50 < sum(too_large) < 350
