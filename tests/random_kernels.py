"""Random kernels without races or undefined behaviour, whose output is the same under every compiler.

Each statement is one line and each block's braces end a line, so that a kernel can be reduced by dropping lines.
"""

import math
import random
import struct
from dataclasses import dataclass, field, replace

from lwstune.model.launch import Binding, Launch, Local, Memory, Variant
from lwstune.model.source import Source

WORDS, SLOTS = 1 << 14, 4  # of each buffer, and of the output for each work-item
BINDINGS = tuple(Binding(number, 0, 4 * WORDS) for number in range(5))
IMAGE = Memory(4)
SCALARS_AT = (4, 5, 6)  # the indexes of the arguments that are small ints, the first of them the width

# Among them are parameters, a helper, and names that a transform might choose for its own variables.
NAMES = ["a", "b", "c", "n", "radius", "width", "left", "active", "stored", "every", "twice", "x", "y"]
SCALARS = ["uchar", "char", "ushort", "short", "int", "uint", "uint", "uint", "long", "ulong", "bool"]
VECTORS = {"uint2": 2, "uint3": 3, "uchar4": 4, "short4": 4, "ushort8": 8}
PRELUDE = """\
typedef struct { uint first; uchar bytes[3]; uint2 pair; short last; } Record;
typedef union { uint word; uchar4 bytes; } Word;
constant uint table[8] = {3, 1, 4, 1, 5, 9, 2, 6};
#define ID(axis) (get_global_id(axis) - get_global_offset(axis))
uint flat(void) { return (ID(2) * get_global_size(1) + ID(1)) * get_global_size(0) + ID(0); }
#define ROW (get_local_id(2) * get_local_size(1) + get_local_id(1))
uint in_group(void) { return ROW * get_local_size(0) + get_local_id(0); }
uint __attribute__((overloadable)) mixed(uint v) { return v * 2654435761u + 1; }
uint __attribute__((overloadable)) mixed(uchar v) { return add_sat(v, v); }
uint __attribute__((overloadable)) mixed(short v) { return abs(v) + 7; }
uint __attribute__((overloadable)) mixed(uint2 v) { return v.x ^ v.y << 3; }
uint bumped(uint *v, uint by) { *v += by; return *v & 3; }
Record changed(Record r, uint v) { r.bytes[v % 3] += v; r.pair = r.pair.yx + v; return r; }
uint pixel(read_only image2d_t image, int2 at);
kernel void put(global uint *to, uint v) { to[flat() * 4 + 2] ^= v; }
uint pixel(read_only image2d_t image, int2 at) { \
return read_imageui(image, CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST, at).y; }
void passed_on(local uint *t, uint *v, uint by) { t[in_group()] = *v; barrier(CLK_LOCAL_MEM_FENCE); \
*v += t[(in_group() + by % 64) % GROUP]; barrier(CLK_LOCAL_MEM_FENCE); }"""
# The first three are the global id or size, and the others only look like that.
SPELLED_IDS = [
    "get_group_id(0) * get_local_size(0) + get_local_id(0)",
    "mad24((int)get_local_size(1), (int)get_group_id(1), (int)get_local_id(1))",
    "get_num_groups(0) * get_local_size(0)",
    "get_group_id(0) * get_local_size(1) + get_local_id(0)",
    "get_group_id(0) * get_local_size(0) - get_local_id(0)",
    "get_global_id(0) - get_local_id(0)",
    "get_global_id(get_work_dim() - 1)",
]
ENDS_OF_DO = ["0", "(bumped(&v, 1), 0)", "bumped(&v, 1) > 3"]
FENCE = "barrier(CLK_LOCAL_MEM_FENCE);"


@dataclass(frozen=True)
class Scope:
    """`names` maps a name to its type, which starts with "fixed" if it is only read, or "same" if it is uniform too."""

    names: dict = field(default_factory=dict)
    depth: int = 0
    together: bool = False  # the whole group gets here, and barriers may follow
    leaves: tuple = ()  # the jumps that any work-item may take
    all_leave: tuple = ()  # those that only a whole group may
    is_kernel: bool = True

    def inner(self, **changes):
        return replace(self, names=dict(self.names), depth=self.depth + 1, **changes)

    def apart(self, **changes):
        return self.inner(together=False, all_leave=(), **changes)


class Writer:
    def __init__(self, seed, barriers):
        self.pick = pick = random.Random(seed)
        self.barriers, self.helpers, self.count = barriers, [], 0
        axes = pick.choice([1, 1, 2, 2, 3])
        if barriers or pick.random() < 0.5:
            extents = [[4, 8, 16, 32, 6, 64]] if axes == 1 else [[2, 4, 8, 3], [1, 2, 4], [1, 2]]
            self.local_size = tuple(pick.choice(each) for each in extents[:axes])
            groups = [[1, 4, 7, 8], [1, 3, 4], [1, 2]]
            self.size = tuple(n * pick.choice(each) for n, each in zip(self.local_size, groups, strict=False))
        else:
            self.local_size = None
            self.size = tuple(pick.choice(each) for each in ([5, 37, 64, 131], [1, 5, 8], [1, 3])[:axes])
        self.offset = pick.choice([None, None, tuple(pick.randrange(9) for _ in self.size)])
        self.strides = not barriers and axes == 1 and pick.random() < 0.5  # it is a grid-stride loop, or nearly one
        self.offset = None if self.strides else self.offset
        self.sees_groups = barriers or (self.local_size and pick.random() < 0.4)

    def choose(self, *makers):
        """Calls one of those that are not false."""
        return self.pick.choice([each for each in makers if each])()

    def named(self, scope, *types):
        return [name for name, type_ in scope.names.items() if type_ in types]

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def uniform(self, scope):
        """A small uint that is the same in a whole group."""
        pick, axis = self.pick, self.pick.randrange(3)
        terms = [str(pick.randrange(5)), *self.named(scope, "same") * 2, f"get_global_size({axis})", "get_work_dim()"]
        if self.sees_groups:
            terms += [f"get_{each}({axis})" for each in ("group_id", "group_id", "num_groups", "local_size")]
            terms += ["in[get_group_id(0)] % 5"]
        return f"(uint)({pick.choice(terms)})"

    def coordinate(self, scope, depth=2):
        """A small int that follows from the ids and the scalars, as in a bounds check."""
        pick = self.pick
        if not depth or pick.random() < 0.3:
            terms = [
                *self.named(scope, "fixed int", "same") * 2,
                pick.randrange(-3, 9),
                self.size[0] - pick.randrange(4),
            ]
            terms += [f"get_global_{each}({pick.randrange(len(self.size))})" for each in ("id", "id", "size", "offset")]
            terms += [f"get_{each}_id({pick.randrange(2)})" for each in ("local", "group") if self.sees_groups]
            terms += [pick.choice(SPELLED_IDS)] if self.local_size else []
            return f"(int)({pick.choice(terms)})"
        a, b = self.coordinate(scope, depth - 1), self.coordinate(scope, depth - 1)
        small = pick.randint(1, 4)
        forms = [f"({a} + {small})", f"({a} - {small})", f"({a} - {b})", f"({a} + {b})", f"({a} * {-small})"]
        forms += [f"({a} / {small})", f"({a} % {small})", f"({a} >> 1)", f"({a} & {small})", f"(int)(char)({a} * 9)"]
        forms += [f"min({a}, {b})", f"max({a}, {b})", f"clamp({a}, 0, {self.size[0] - 1})", f"mad24({a}, {small}, {b})"]
        forms += [f"(int)min((uint){a}, {self.size[0]}u)", f"(int)abs({a})", f"({a} < 0 ? -{a} : {b})"]
        # oclgrind applies scalar bounds to the first lane only.
        bounds = pick.choice([f"0, {self.size[0]}).x", f"(int2)(0), (int2)({self.size[0]})).y"])
        return pick.choice([*forms, f"clamp((int2)({a}, {b}) + {small}, {bounds}"])

    def value(self, scope, depth=2):
        """A uint."""
        pick = self.pick
        if not depth or pick.random() < 0.2:
            return self.choose(
                lambda: f"{pick.choice([0, 1, 3, 255, 2**31 + 5])}u",
                lambda: self.uniform(scope),
                lambda: f"(uint){self.coordinate(scope, 1)}",
                lambda: "in[flat()]",
                *[lambda: f"(uint){self.place(scope, reads=True)}"] * 4,
            )
        a, b = self.value(scope, depth - 1), self.value(scope, depth - 1)
        narrow = self.named(scope, "uchar", "short", "uint2", "uint")
        return self.choose(
            *[lambda: f"({a} {pick.choice(['+', '+', '-', '*', '^', '|', '>>', '<<'])} {b})"] * 3,
            lambda: f"({a} {pick.choice('/%')} ({b} % 7 + 1))",
            lambda: f"({self.test(scope, depth - 1)} ? {a} : {b})",
            lambda: f"{pick.choice(['min', 'max', 'add_sat', 'rotate', 'mul_hi'])}({a}, {b})",
            lambda: f"in[{a} % {WORDS}]",
            # These floats are exact.
            lambda: f"(uint)((float)({a} & 63) * 0.25f + (float)({b} & 15) * 3.0f)",
            lambda: f"convert_uint2(fmax((float2)({a} & 63, 2.5f) * 3 + 1, {b} & 31)).x",
            lambda: f"in[{self.coordinate(scope)} & 1023]",
            lambda: f"vload4({a} % 64, in + 1).{pick.choice(['x', 's3', 'hi.x'])}",
            lambda: f"table[{a} & 7]",
            lambda: f"(uint)({a} + sizeof({self.place(scope)}))",
            narrow and (lambda: f"mixed({pick.choice(narrow)})"),
            self.helpers and (lambda: f"{pick.choice(self.helpers)}(in, {a}, {b})"),
        )

    def test(self, scope, depth=1):
        pick, compare = self.pick, self.pick.choice(["<", "<=", ">", ">=", "==", "!="])
        cast = pick.choice(["", "", "", "(uint)", "(size_t)", "(uchar)"])
        return self.choose(
            *[lambda: f"({cast}{self.coordinate(scope)} {compare} {self.coordinate(scope, 1)})"] * 2,
            lambda: f"({self.value(scope, depth)} % {pick.randint(2, 5)} {compare} 1)",
            lambda: f"({self.uniform(scope)} & 1)",
            depth and (lambda: f"({self.test(scope, 0)} {pick.choice(['&&', '||'])} !{self.test(scope, 0)})"),
        )

    def place(self, scope, reads=False):
        """A scalar that may be assigned."""
        names = [name for name, type_ in scope.names.items() if reads or not type_.startswith(("fixed", "same"))]
        name = self.pick.choice(["v", *names])
        type_, index = scope.names[name], self.pick.choice(["0", "2", "v % 3", "flat() % 3"])
        if type_ in VECTORS:
            return f"{name}.s{self.pick.randrange(VECTORS[type_])}"
        forms = {
            "Record": [f"{name}.first", f"{name}.bytes[{index}]", f"{name}.pair.y", f"{name}.last"],
            "Word": [f"{name}.word", f"{name}.bytes.z"],
            "array": [f"{name}[{index}]", f"(*({name} + 1))"],
            "pointer": [f"(*{name})"],
        }
        return self.pick.choice(forms.get(type_, [name]))

    def slot(self):
        """A word of the output that is this work-item's alone. `again` may be the same buffer."""
        return f"{self.pick.choice(['out', 'out', 'again'])}[item * {SLOTS} + {self.pick.choice([0, 1, 2, 'v % 3'])}]"

    def declaration(self, scope, declared):
        pick, name = self.pick, self.pick.choice([*(each for each in NAMES if each not in declared), self.fresh("t")])
        # C's name is in scope in its own initializer.
        scope.names.pop(name, None)
        value, type_ = (
            self.value(scope),
            pick.choice([*SCALARS, *VECTORS, "Record", "Word", "array", "pointer", "fixed int"]),
        )
        targets = [f"&{each}" for each in self.named(scope, "uint")] + [
            f"{each} + 2" for each in self.named(scope, "array")
        ]
        target = pick.choice(targets) if pick.random() < 0.7 else f"{self.test(scope)} ? &v : {pick.choice(targets)}"
        line = {
            "Record": f"Record {name} = {{{value}, {{1, 2}}, (uint2)(v, 5), -3}};",
            "Word": f"Word {name} = {{{value}}};",
            "array": f"uint {name}[3] = {{{value}, v}};",
            "pointer": f"uint *{name} = {target};",
            "fixed int": f"const int {name} = {self.coordinate(scope)};",
        }.get(type_, f"{type_} {name} = ({type_})(({type_.rstrip('2348')}){value});")
        declared.add(name)
        scope.names[name] = type_
        return line

    def simple(self, scope):
        pick, value = self.pick, self.value(scope)
        vectors, records = self.named(scope, *VECTORS), self.named(scope, "Record")
        vector, narrow = pick.choice(vectors or [""]), self.named(scope, "uchar", "char", "ushort", "uint")
        return self.choose(
            *[lambda: f"{self.place(scope)} {pick.choice(['=', '+=', '+=', '^=', '-='])} {value} & 0x7fffffffu;"] * 3,
            lambda: f"v = v * 31 + {value};",
            lambda: f"v += ({{ uint old = v, more = {value}; old > more ? old - more : 3; }});",
            lambda: f"{{ global const uint *p = in + {value} % 99; p += 2; v ^= *p++; v += p[-2]; }}",
            lambda: f"do {{ v += 3; if ({self.test(scope)}) break; v *= 5; }} while ({pick.choice(ENDS_OF_DO)});",
            lambda: f"v += {value}, {self.place(scope)} ^= v & 0xffffu;",
            lambda: f"if ({self.test(scope)} {pick.choice(['&&', '||'])} bumped(&v, 5)) v *= 3;",
            lambda: f"v = {self.test(scope)} ? bumped(&v, 7) + 9 : {value};",
            narrow and (lambda: f"{pick.choice(narrow)}{pick.choice(['++', '--'])};"),
            vector and (lambda: f"{vector}.xy = {vector}.yx ^ {vector}.xx >> 1;"),
            vector and (lambda: f"{vector} = {vector} > {vector}.x ? {vector} >> 1 : ~{vector};"),
            records and (lambda: f"{pick.choice(records)} = changed({pick.choice(records)}, {value});"),
            *[scope.is_kernel and (lambda: f"{self.slot()} {pick.choice(['=', '+=', '+='])} {value};")] * 3,
            scope.is_kernel and (lambda: f"v += {self.slot()};"),
            scope.is_kernel and (lambda: f"vstore2((uint2)(v, {value}), item * 2, out);"),
            scope.is_kernel and (lambda: self.accumulation(scope)),
            scope.is_kernel and (lambda: self.look_ahead(scope)),
            scope.is_kernel and (lambda: f"v += pixel(image, (int2)({self.coordinate(scope)}, ID(1)));"),
            scope.is_kernel and (lambda: f"put(out, {value});"),
            scope.is_kernel and (lambda: f"((global uchar *)out)[item * {4 * SLOTS} + {pick.randrange(6)}] = {value};"),
            scope.is_kernel and pick.random() < 0.3 and (lambda: f"atomic_add(total + v % 4, {value});"),
            scope.is_kernel and self.barriers and (lambda: f"own[in_group()] += {value}; v ^= own[in_group()];"),
            *[scope.leaves and (lambda: f"if ({self.test(scope)}) {pick.choice(scope.leaves)};")] * 2,
            scope.all_leave and (lambda: f"if ({self.uniform(scope)} % 4 == 2) {pick.choice(scope.all_leave)};"),
        )

    def accumulation(self, scope):
        """A loop that updates one word of the output, and may reach it in another way too."""
        pick, word = self.pick, f"out[item * {SLOTS} + 1]"
        first = pick.choice(["", "", f"{word} = v;", f"if (v & 1) {word} = 1;"])
        other = ["", "", f"v += {self.slot()};", f"{self.slot()} ^= r;", f"if ({self.test(scope)}) break;"]
        update = f"{pick.choice(['', '', 'if (r != 1)'])} {word} += in[item + r] * in[r] + v;"
        count = pick.choice([self.uniform(scope), self.value(scope, 0)])
        return (
            f"{{ {first} uint end = {count} % 6; for (uint r = 0; r < end; r++) {{ {pick.choice(other)} {update} }} }}"
        )

    def look_ahead(self, scope):
        """Loads that depend on a test of earlier ones. Some would lie beyond the buffer if they were made anyway."""
        pick, (near, far) = self.pick, sorted(self.pick.sample(range(6), 2))
        row = pick.choice(["0", "(int)ID(1) * 7", WORDS - self.size[0]])
        at, guard = f"{row} + (int)ID(0)", "" if isinstance(row, str) else f"if (ID(0) + {far} < {self.size[0]})"
        more = pick.choice(["", "v ^= sum;", self.simple(scope.apart(leaves=()))])
        used = f"sum = sum * 3 + in[{at} + {pick.choice([near, far])}]; {more}"
        return pick.choice(
            [
                f"{guard} {{ uint sum = in[{at}] + in[{at} + {far}]; if (sum & 1) {{ {used} }} else v++; v += sum; }}",
                f"{{ uint sum = in[{at}]; if (sum & 1) {guard} {{ {used} }} v += sum; }}",
                f"{guard} {{ uint sum = in[{at}] ^ in[{at} + {far}]; for (int r = 0; r < {far}; r++) {{ sum += r; "
                f"if (in[{at} + r] % 3 == 0) {{ v += r; break; }} sum *= in[{at} + r + 1]; }} v += sum; }}",
            ]
        )

    def table(self):
        """Local memory that groups fill alike, or nearly so."""
        pick = self.pick
        terms = ["n", "radius", "in[in_group()]", "in_group()"] * 3 + ["get_group_id(0)", "get_group_id(1)", "v", "y"]
        first, second, test = (pick.choice(terms) for _ in range(3))
        update = pick.choice([f"alike[in_group()] += {second};", f"atomic_add(alike + in_group() / 2, {second});"])
        update = pick.choice([update, f"if ({test} & 1) {update}", f"for (int r = {test} % 3; r--;) {update}"])
        read = f"{FENCE} v += alike[(in_group() + {pick.choice(['1', 'v'])}) % GROUP]; {FENCE}"
        return [f"alike[in_group()] = {first}; {FENCE}", update, read, *pick.choice([[], [update, read]])]

    def strided_loop(self):
        """Each round touches only its own word, although an analysis may be unable to tell."""
        pick = self.pick
        start = pick.choice(["get_global_id(0)", SPELLED_IDS[0] if self.local_size else "x"])
        step = pick.choice(["get_global_size(0)", SPELLED_IDS[2] if self.local_size else "get_global_size(0)"])
        limit = pick.choice(["width * 3", "width * 3", "width + radius * 50", "width - 6"])
        word = pick.choice(["out[i]", "out[i]", "again[i]", "(out + 0)[i]"])
        rounds = [f"{word} += in[i + radius] * n;", f"if (in[i] & 1) {word} ^= i;", f"{word} = {word} * 3 + c;"]
        rounds += ["if (in[i + 1] % 3 == 0) continue;", f"for (int k = 0; k < radius; k++) {word} += in[i + k];"]
        # These tell which work-item runs a round, or tie the rounds together.
        traps = [f"{word} += v++;", f"{word} += x;", "if (in[i] % 5 == 0) break;", "if (in[i] % 7 == 0) return;"]
        traps += [f"if (i >= get_global_size(0)) {word} += out[i - get_global_size(0)];", "i += get_global_size(0);"]
        body = [*pick.sample(rounds, 3), *([pick.choice(traps)] if pick.random() < 0.4 else [])]
        head = f"for (int i = {start}; i < {limit}; i += {step}) {{"
        return [pick.choice(["{", "if (radius < 2) {", "if (n) {"]), head, *body, "}", "}"]

    def exchange(self, scope):
        """Work-items read what others of their group have written."""
        value, by, tile = self.value(scope, 1), self.value(scope, 1), self.pick.choice(["tile", "given"])
        neighbour = f"(flat() - get_local_id(0) + (get_local_id(0) + 1) % get_local_size(0)) * {SLOTS}"
        across = "barrier(CLK_GLOBAL_MEM_FENCE);"
        return self.pick.choice(
            [
                f"{tile}[in_group()] = {value}; {FENCE} v += {tile}[{by} % GROUP]; {FENCE}",
                f"passed_on({tile}, &v, {self.uniform(scope)});",
                f"if (in_group() == 0) one = {value}; {FENCE} v += one; {FENCE}",
                f"if (in_group() == GROUP - 1) one = 0; {FENCE} atomic_add(&one, {value}); {FENCE} v += one; {FENCE}",
                f"{tile}[in_group()] = v; {FENCE} for (uint s = 32; s > 0; s >>= 1) {{ "
                f"if (in_group() < s && in_group() + s < GROUP) "
                f"{tile}[in_group()] += {tile}[in_group() + s]; {FENCE} }} v ^= {tile}[0]; {FENCE}",
                f"for (uint s = in_group(); s < GROUP + 3; s += GROUP) tile[s] = in[s + get_group_id(0)]; {FENCE} "
                f"v += tile[in_group() + 3] - tile[in_group()]; {FENCE}",
                f"rows[ROW][get_local_id(0)] = {value}; {FENCE} v += rows[ROW][0] + rows[0][get_local_id(0)]; {FENCE}",
                f"{across} v += out[{neighbour}]; {across}",
            ]
        )

    def loop(self, scope, together):
        pick, name = self.pick, self.pick.choice(["k", "k", "m", "n"])
        jumps, returns = (
            ("break", "continue"),
            tuple(each for each in scope.leaves if each.startswith(("return", "goto"))),
        )
        scope = replace(scope, names={each: type_ for each, type_ in scope.names.items() if each != name})
        inner = scope.inner(leaves=(), all_leave=jumps) if together else scope.apart(leaves=(*jumps, *returns))
        is_uniform = together or pick.random() < 0.4
        count = f"{self.uniform(scope) if is_uniform else self.value(scope, 1)} % 5"
        inner.names[name] = "same" if together else "fixed int"
        limit, middle = self.fresh("limit"), self.coordinate(scope, 1)
        heads = [
            (f"for (int {name} = 0; {name} < (int)({count}); {name}++) {{", "}"),
            (f"for (int {name} = {count}; {name}-- > 0;) {{", "}"),
            (f"{{ int {name} = 0, {limit} = {count}; while (++{name} <= {limit}) {{", "} }"),
            (f"{{ int {name} = {count}; do {{", f"}} while (--{name} > 0); }}"),
            (f"for (int {name} = 0;; {name} += 2) {{ if ({name} > (int)({count})) break;", "}"),
            (f"{{ int {name}; for ({name} = 0; {name} < (int)({count}); {name}++) {{", f"}} v += {name}; }}"),
        ]
        clamped = (
            f"for (int {name} = max({middle} - 2, 0); {name} <= min({middle} + 1, {self.size[0] - 1}); {name}++) {{"
        )
        head, tail = pick.choice(heads if together else [*heads, (clamped, "}"), (clamped, "}")])
        return [head, *self.block(inner, declared={name}), tail]

    def branch(self, scope, together):
        test = f"({self.uniform(scope)} % 3)" if together else self.test(scope)
        arms = [self.block(scope.inner() if together else scope.apart()) for _ in range(self.pick.randint(1, 2))]
        return [f"if {test} {{", *arms[0], *(["} else {", *arms[1]] if arms[1:] else []), "}"]

    def switch(self, scope):
        lines = [f"switch ({self.value(scope, 1)} % 4) {{"]
        for label in self.pick.sample(["case 0", "case 1", "case 3", "default"], 3):
            lines += [
                f"{label}: {self.pick.choice(['', self.simple(scope.apart())])} {{",
                *self.block(scope.apart(), 1),
                self.pick.choice(["} break;", "} break;", "}"]),
            ]
        return [*lines, "}"]

    def block(self, scope, count=None, declared=()):
        lines, declared = [], set(declared)
        for _ in range(count or self.pick.randint(1, 3)):
            nests = scope.depth < 3 and self.pick.random() < 0.8 / (1 + scope.depth)
            lines += self.choose(
                *[lambda: [self.simple(scope)]] * 3,
                *[lambda: [self.declaration(scope, declared)]] * 2,
                *[scope.together and (lambda: [self.exchange(scope)])] * 3,
                *[nests and (lambda: self.loop(scope, scope.together and self.pick.random() < 0.6))] * 4,
                *[nests and (lambda: self.branch(scope, scope.together and self.pick.random() < 0.4))] * 3,
                nests and (lambda: self.switch(scope)),
            )
        own = replace(
            scope, names={name: scope.names[name] for name in ("v", *sorted(declared)) if name in scope.names}
        )
        return [*lines, *(f"v = v * 33 + (uint){self.place(own, reads=True)};" for _ in declared)]

    def helper(self):
        scope = Scope({"v": "uint", "n": "uint"}, 1, leaves=("return v + 1",), is_kernel=False)
        name, body = self.fresh("helper"), self.block(scope, declared={"n"})
        self.helpers.append(name)
        return [f"uint {name}(global const uint *in, uint v, uint n) {{", *body, "return v; }"]

    def text(self):
        pick, group = self.pick, self.local_size or (1,)
        lines = [f"#define GROUP {math.prod(group)}", *PRELUDE.split("\n")]
        lines += [line for _ in range(pick.randrange(3)) for line in self.helper()]
        lines += [
            "kernel void k(global const uint *in, global uint *out, global uint *again, global uint *total, "
            f"int width, int radius, uint n, uchar c, read_only image2d_t image"
            f"{', local uint *given' if self.barriers else ''}) {{",
            "const int x = ID(0), y = ID(1);",
        ]
        if self.strides:
            return "\n".join([*lines, "uint v = c;", *(self.strided_loop()), "}"])
        lines.append("uint item = flat(), v = in[item] + c;")
        if self.barriers:
            lines += [
                f"local uint tile[GROUP + 3], own[GROUP], alike[GROUP], one, rows[GROUP / {group[0]}][{group[0]} + 1]; "
                "own[in_group()] = 1;"
            ]
        names = {"v": "uint", "n": "uint", "c": "uchar", "x": "fixed int", "y": "fixed int"}
        scope = Scope(names | {"width": "same", "radius": "same"})
        if self.barriers:
            lines += self.table()
            together = replace(scope, together=True, all_leave=("return",) if pick.random() < 0.3 else ())
            lines += ["{", *self.block(replace(together, names=dict(scope.names)), pick.randint(2, 5)), "}"]
        lines += [self.look_ahead(scope)]
        lines += pick.choice([[], ["if (x >= width) return;"], ["if (x < radius || x >= width - radius) return;"]])
        ends = pick.choice([(), ("return",), ("return",), ("return", "goto end")])
        lines += ["{", *self.block(replace(scope, leaves=ends), pick.randint(1, 3 if self.barriers else 6)), "}"]
        return "\n".join([*lines, f"{'end: ' if len(ends) > 1 else ''}out[item * {SLOTS} + 3] = v + n + c; }}"])


def random_launch(seed, barriers=False):
    """`Memory(n)` is `BINDINGS[n]`."""
    writer = Writer(seed, barriers)
    text, pick = writer.text(), writer.pick
    width = max(writer.size[0] - pick.choice([0, 0, 1, 3]), 1)
    scalars = [struct.pack("i", each) for each in (width, pick.randrange(3), pick.randrange(9))]
    arguments = (Memory(0), Memory(1), Memory(pick.choice([1, 2])), Memory(3), *scalars, b"\xc8", IMAGE)
    given = (Local(4 * math.prod(writer.local_size)),) if barriers else ()
    assert math.prod(writer.size) * SLOTS <= WORDS
    return Launch(Variant(Source.of(text), "k"), writer.size, writer.local_size, (*arguments, *given), writer.offset)
