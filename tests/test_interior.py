"""The copy of a kernel for its interior leaves out only what can never matter there."""

import random

import pytest

from lwstune.compiler.analysis.ranges import Geometry, Ranges
from lwstune.compiler.frontend.printer import text_of
from lwstune.compiler.frontend.tree import Integer
from lwstune.compiler.frontend.types import INT
from lwstune.compiler.transforms.constants import with_constants
from lwstune.compiler.transforms.inline import inlined
from lwstune.compiler.transforms.interior import interior_of
from lwstune.compiler.transforms.nodes import with_body
from lwstune.model.launch import Memory, Variant
from lwstune.model.source import Source
from lwstune.opencl.front_end import program_of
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
    blocks = [" ".join(statement(pick) for _ in range(4)) + " sum = sum * 31 + a + b + c + p.x;" for _ in range(5)]
    if local_size:
        blocks.insert(1, EXCHANGE)
        blocks[2:] = [block.replace("(int)7", "(int)get_local_id(0)") for block in blocks[2:]]
    text = HEAD + " a = 1; b = x; c = 0; p = (int2)(x, y);\n".join(blocks) + "out[y * 320 + x] = sum; }"
    return captured(text, (320, 24), (Memory(0), Memory(1), integer(pick.choice([300, 320])), integer(2)), local_size)


def is_small(config):
    return config["constants"] and config["items_x"] * config["items_y"] <= 2


@pytest.mark.parametrize("seed", range(4))
def test_random_integer_code(queue, seed):
    check_rewrites(queue, random_launch(seed), seed, count=1, only=is_small)


@pytest.mark.parametrize("seed", range(8, 10))
def test_random_integer_code_with_a_barrier(queue, seed):
    check_rewrites(queue, random_launch(seed, (8, 2)), seed, count=1, only=is_small)


def interior(queue, body):
    """With its text, and that of the kernel before."""
    program = inlined(program_of(queue, Variant(Source.of(f"{HEAD} {body} }}"), "k")))
    program = with_constants(program, {2: Integer(INT, 1000), 3: Integer(INT, 2)})
    found = interior_of(program.kernel.body, Ranges(program.kernel, Geometry((1024, 100), (1, 1), ())))
    return found, text_of(with_body(program, found.body.statements)), text_of(program)


@pytest.mark.parametrize(
    ("body", "gone", "low", "high"),
    [
        ("if (x < w) a = 2;", "x < w", 0, 999),
        ("a = clamp(x - r, 0, w - 1);", "clamp", 2, 1001),
        ("if ((uint)(x - 1) < w) a = 2;", "(x - 1) <", 1, 1000),
        ("a = (x + 1) % w;", "%", 0, 998),
        ("a = mirror(x - r, w);", "2 * n", 2, 1001),
        ("a = mad24(y, w, x);", "mad24", 0, 1023),
        ("for (a = max(x - r, 0); a <= x + r; a++) {}", "a <= x", 2, 1023),
        ("p = max(p - 1, (int2)(0, -1));", "max", 1, 1023),
    ],
)
def test_what_is_left_out(queue, body, gone, low, high):
    found, text, before = interior(queue, body)
    assert gone in before
    assert gone not in text
    assert (found.low[0], found.high[0]) == (low, high)


@pytest.mark.parametrize(
    "body",
    [
        "if (x < w / 2) a = 2;",
        "if (in[x] < w) a = 2;",
        "bump(&b); if (b < w) a = 2;",
        "while (in[b]) b += 9; if (b < w) a = 2;",
        "a = mad24(x * 20000, 2, 1);",
    ],
)
def test_what_stays(queue, body):
    _, text, before = interior(queue, body)
    assert text == before
