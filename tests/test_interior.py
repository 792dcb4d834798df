"""The copy of a kernel for its interior leaves out only what can never matter there."""

import random

import pytest

from lwstune.clsource.interior import Ids, interior_of
from lwstune.clsource.parse import parse
from lwstune.clsource.tokens import render
from lwstune.model.launch import Memory, Variant
from lwstune.model.source import Source
from rewrites import captured, check_rewrites, integer

HEAD = """int mirror(int i, int n) { if (i < 0) return -i; return i >= n ? 2 * n - i - 2 : i; }
void bump(int *i) { *i += 3; }
kernel void k(global const int *in, global int *out, int w, int r) {
    int x = get_global_id(0), y = get_global_id(1), a = 1, b = x, c = 0; int2 p = (int2)(x, y); uint sum = 0;
"""
ATOMS = [
    "x",
    "y",
    "a",
    "b",
    "c",
    "w",
    "r",
    "p.x",
    "p.s1",
    "1",
    "2",
    "7",
    "-3",
    "(int)get_global_size(1)",
    "(in[x] & 7)",
]
EXPRESSIONS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "+", "-", "-", "<", "<=", ">", ">=", "==", "!=", "&&", "||", "&")),
    *("min({}, {})", "max({}, {})", "clamp({}, 0, w - 1)", "mirror({}, w)", "({} ? {} : {})", "!{}", "({} % w)"),
    *("((uint){} < w)", "(uchar){}", "(char)({} * 2)", "({} / 4)", "({} >> 1)", "({} % 4)", "mad24({} & 255, 3, {})"),
    *("(int)(({} ? -1 : 1u) > 5)", "clamp(p + {}, 0, w).y", "min(p, (int2)({}, {})).x", "(({} + 0.5f) < 3)"),
]
STATEMENTS = [
    *(
        "a = {e};",
        "b = {e};",
        "c += {e};",
        "p.x = {e};",
        "p = (int2){{{e}, {e}}};",
        "p.yx = p;",
        "p = p - (int2)(1, {e}) + p.yx;",
        "bump(&c);",
    ),
    *("sum = sum * 31 + {e};",) * 6,
    *("if ({e}) {s}", "if ({e}) {{ {s} }} else {s}", "{{ int a = {e0}; {s} }}", "if (b++ < {e0}) {s}"),
    "for (int i = max(x - r, 0); i <= min(x + r, w - 1); i++) {{ sum += i; {s} }}",
    "for (int i = -r; i <= r; i++) {{ a = x + i; if ({e}) continue; {s} if ({e}) break; b = i; }}",
    "for (int i = 0; i < (in[x] & 3); i++) {{ {s} b--; }}",
    "{{ int i = 0; do {{ {s} }} while (++i < 2); }}",
    "switch ({e} & 1) {{ case 0: {s} break; default: a = 0; }}",
]
EXCHANGE = """local uint shared[16]; shared[get_local_id(0) + 8 * get_local_id(1)] = sum; barrier(CLK_LOCAL_MEM_FENCE);
    sum += shared[min(get_group_id(0), (size_t)15)] + (get_group_id(0) * 8 + get_local_id(0) + 9 < w);"""


def expression(pick, depth=2):
    if not depth or pick.random() < 0.2:
        return pick.choice(ATOMS)
    return pick.choice(EXPRESSIONS).format(*(f"(int){expression(pick, depth - 1)}" for _ in range(3)))


def statement(pick, depth=2):
    text = pick.choice(STATEMENTS if depth else STATEMENTS[:14]).replace("{e0}", pick.choice(["x - 1", "y", "w"]))
    while "{e}" in text:
        text = text.replace("{e}", expression(pick), 1)
    while "{s}" in text:
        text = text.replace("{s}", statement(pick, depth - 1).replace("{", "{{").replace("}", "}}"), 1)
    return text.format()


def random_launch(seed, local_size=None):
    """Each block starts afresh, so that what one makes unknown does not hide the next."""
    pick = random.Random(seed)
    blocks = [" ".join(statement(pick) for _ in range(4)) + " sum = sum * 31 + a + b + c + p.x;" for _ in range(8)]
    if local_size:
        blocks.insert(1, EXCHANGE)
        blocks[2:] = [block.replace("(int)7", "(int)get_local_id(0)") for block in blocks[2:]]
    text = HEAD + " a = 1; b = x; c = 0; p = (int2)(x, y);\n".join(blocks) + "out[y * 320 + x] = sum; }"
    return captured(text, (320, 24), (Memory(0), Memory(1), integer(pick.choice([300, 320])), integer(2)), local_size)


@pytest.mark.parametrize("seed", range(8))
def test_random_integer_code(queue, seed):
    check_rewrites(queue, random_launch(seed), seed, count=1)


@pytest.mark.parametrize("seed", range(8, 11))
def test_random_integer_code_with_a_barrier(queue, seed):
    assert len(set(check_rewrites(queue, random_launch(seed, (8, 2)), seed))) == 2


def interior(body):
    program = parse(Variant(Source.of(f"{HEAD} {body} }}"), "k"), dict.fromkeys)
    return interior_of(program, "k", {2: 1000, 3: 2}, Ids((1024, 100), (1, 1), (), 64))


@pytest.mark.parametrize(
    ("body", "left", "low", "high"),
    [
        ("if (x < w) a = 2;", "if (1)", 0, 999),
        ("a = clamp(x - r, 0, w - 1);", "a = (x - r)", 2, 1001),
        ("if ((uint)(x - 1) < w) a = 2;", "if (1)", 1, 1000),
        ("a = (x + 1) % w;", "a = ((x + 1))", 0, 998),
        ("a = mirror(x - r, w);", "return 0 ? ", 2, 1001),
        ("a = mad24(y, w, x);", "((y) * (w) + (x))", 0, 1023),
        ("for (a = max(x - r, 0); a <= x + r; a++) {}", "++ < 5;", 2, 1023),
        ("p = max(p - 1, (int2)(0, -1));", "p = (p - 1)", 1, 1023),
    ],
)
def test_what_is_left_out(body, left, low, high):
    found = interior(body)
    assert left in "".join(render(function.tokens) for function in found.functions)
    assert (found.low[0], found.high[0]) == (low, high)


@pytest.mark.parametrize(
    "body",
    [
        "if (x < w / 2) a = 2;",
        "if (in[x] < w) a = 2;",
        "bump(&b); if (b < w) a = 2;",
        "if (b++ < w) a = 2;",
        "while (in[b]) b += 9; if (b < w) a = 2;",
        "again: if (b < w) { b += 500; goto again; }",
        "{ const enum { a = 9 } e; c = a < 3; }",
        "p = 0 && p + (a = 9); c = a < 3;",
        "a = mad24(x * 20000, 2, 1);",
        "int2 v = (p > in[0]) ? 1 : 2; p = v < 5;",
    ],
)
def test_what_stays(body):
    assert interior(body) is None
