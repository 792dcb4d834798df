"""The copy of a kernel for its interior leaves out only what can never matter there."""

import pytest

from lwstune.compiler.analysis.ranges import Geometry, Ranges
from lwstune.compiler.frontend.printer import text_of
from lwstune.compiler.frontend.tree import Integer
from lwstune.compiler.frontend.types import INT
from lwstune.compiler.transforms.constants import with_constants
from lwstune.compiler.transforms.inline import inlined
from lwstune.compiler.transforms.interior import interior_of
from lwstune.compiler.transforms.nodes import with_body
from lwstune.model.launch import Variant
from lwstune.model.source import Source
from lwstune.opencl.front_end import program_of

HEAD = """int mirror(int i, int n) { if (i < 0) return -i; return i >= n ? 2 * n - i - 2 : i; }
void bump(int *i) { *i += 3; }
kernel void k(global const int *in, global int *out, int w, int r) {
    int x = get_global_id(0), y = get_global_id(1), a = 1, b = x, c = 0; int2 p = (int2)(x, y); uint sum = 0;
"""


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
