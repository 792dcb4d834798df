"""Seeded random calls of the built-in operators on awkward views, with NumPy's answers."""

from dataclasses import dataclass

import numpy as np

from lwstune.model.config import Config
from lwstune.operators import concatenate, copy, fill_border, logical, pad
from lwstune.operators.view import View

TYPES = [np.dtype(code) for code in ["?", "u1", "i1", "u1", "u2", "i2", "f2", "u4", "i4", "f4", "u8", "i8", "f8"]]
BYTE_TYPES = [np.dtype(code) for code in ["?", "u1", "i1"]]
U8 = np.dtype(np.uint8)
LONG_ROWS = ["copy", "concatenate", "logical", "constant", "replicate"]
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 32, 48, 61, 64, 67, 131]


@dataclass
class Placed:
    """A view of a buffer that ends with the view's last byte, so that a checker sees any overrun."""

    memory: np.ndarray
    view: View

    def array(self, memory=None):
        memory = self.memory if memory is None else memory
        dtype, shape, strides, offset, _ = self.view
        return np.ndarray(shape, dtype, memory, offset, strides) if self.view.size else np.empty(shape, dtype)


@dataclass
class Case:
    operator: str  # the runtime's method
    inputs: list
    out: Placed
    options: dict
    answer: np.ndarray

    def plan(self, skew=0):
        *views, out = (each.view._replace(skew=skew) for each in (*self.inputs, self.out))
        inputs = tuple(views)
        if self.operator.startswith("logical_"):
            return logical.plan(inputs, out, self.operator.removeprefix("logical_"))
        module = {"copy": copy, "pad": pad, "fill_border": fill_border, "concatenate": concatenate}[self.operator]
        return module.plan(inputs, out, **self.options)

    def expected_memory(self):
        memory = self.out.memory.copy()
        bits = f"u{self.answer.itemsize}"
        self.out.array(memory).view(bits)[...] = self.answer.view(bits)
        return memory

    def __repr__(self):
        return f"{self.operator}({[each.view for each in self.inputs]}, {self.out.view}, {self.options})"


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def place(rng, dtype, shape, style=None):
    """Random bits in a dense array, a shifted one, a window, or a strided, reversed and transposed view."""
    style = style or pick(rng, ["dense"] * 4 + ["shifted", "window", "window", "tangled"])
    rank, size = len(shape), dtype.itemsize
    order = rng.permutation(rank) if style == "tangled" else range(rank)
    strides, reach = [0] * rank, size
    for axis in order[::-1]:
        step = pick(rng, [1, 1, 2, -1]) if style == "tangled" else 1
        strides[axis] = reach * step
        reach *= max(shape[axis], 1) * abs(step) + (pick(rng, [0, 1, 3, 16]) if style == "window" else 0)
    view = View(dtype, tuple(shape), tuple(strides), 0)
    shift = 0 if style == "dense" else pick(rng, [size, size * 3, size * 5, 16, 32, int(rng.integers(16))])
    view = view._replace(offset=shift - view.bounds[0])
    memory = np.frombuffer(rng.bytes(max(view.bounds[1], 1)), np.uint8).copy()
    return Placed(memory, view)


def random_shape(rng, elements, least_rank=0):
    rank = max(pick(rng, [0, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 6]), least_rank)
    shape = [pick(rng, WIDTHS)][:rank]
    while len(shape) < rank:
        room = max(elements // np.prod(shape), 1) ** (1 / (rank - len(shape)))
        shape.insert(0, int(rng.integers(1, room + 2)))
    if rank and rng.random() < 0.03:
        shape[rng.integers(rank)] = 0
    return shape


def random_quantization(rng):
    return pick(rng, [0.5, 0.25, 0.1, 0.2, 0.3, 0.6, float(rng.uniform(0.01, 2))]), int(rng.integers(-20, 128))


def requantized(array, quant, out_quant):
    (scale, zero), (out_scale, out_zero) = np.float32(quant), np.float32(out_quant)
    real = (array.astype(np.float32) - zero) * scale / out_scale + out_zero
    return np.asarray(np.clip(np.rint(real), np.iinfo(array.dtype).min, np.iinfo(array.dtype).max), array.dtype)


def random_fill(rng, dtype):
    value = pick(rng, [0, 1] if dtype.kind == "b" else [0, 7, 101, -1.5 if dtype.kind == "f" else np.iinfo(dtype).max])
    return {"mode": pick(rng, ["constant", "replicate"]), "value": value}


def padded(array, widths, mode, value):
    bits, constant = (each.view(f"u{array.itemsize}") for each in (array, np.array(value, array.dtype)))
    if not array.ndim:
        return array.copy()
    options = {"mode": "edge"} if mode == "replicate" else {"constant_values": constant}
    return np.pad(bits, widths, **options).view(array.dtype)


def copy_case(rng, elements):
    requantize = rng.random() < 0.25
    dtype, shape = pick(rng, BYTE_TYPES[1:] if requantize else TYPES), random_shape(rng, elements)
    source = place(rng, dtype, shape)
    options = {"quant": random_quantization(rng), "out_quant": random_quantization(rng)} if requantize else {}
    answer = requantized(source.array(), **options) if requantize else source.array().copy()
    out = source if rng.random() < 0.1 else place(rng, dtype, shape)
    return Case("copy", [source], out, options, answer)


def pad_case(rng, elements):
    dtype, shape = pick(rng, TYPES), random_shape(rng, elements)
    options = random_fill(rng, dtype) | ({"mode": "constant"} if 0 in shape else {})
    choices = [(0, 0), (0, 0), (1, 1), (0, 1), (2, 0)]
    widths = [pick(rng, choices + [(3, 5), (16, 16), (4, 8)] * (axis == len(shape) - 1)) for axis in range(len(shape))]
    source = place(rng, dtype, shape)
    answer = padded(source.array(), widths, **options)
    return Case("pad", [source], place(rng, dtype, answer.shape), {"pad_width": widths or 0, **options}, answer)


def fill_border_case(rng, elements):
    dtype, shape = pick(rng, TYPES), random_shape(rng, elements, least_rank=2)
    options = random_fill(rng, dtype) | ({"mode": "constant"} if 0 in shape else {})
    top, right, bottom, left = border = pick(rng, [(1, 1, 1, 1), (4, 4, 4, 4), (2, 0, 1, 0), rng.integers(0, 7, 4)])
    shape[-2:] = shape[-2] + top + bottom, shape[-1] + left + right
    image = place(rng, dtype, [int(extent) for extent in shape])
    inner = image.array()[..., top : shape[-2] - bottom, left : shape[-1] - right]
    answer = padded(inner, [(0, 0)] * (len(shape) - 2) + [(top, bottom), (left, right)], **options)
    return Case("fill_border", [], image, {"border": tuple(map(int, border)), **options}, answer)


def concatenate_case(rng, elements):
    requantize = rng.random() < 0.25
    count = pick(rng, [1, 2, 2, 2, 3, 4, 4, 7, 8, 12, 19])
    dtype, shape = pick(rng, BYTE_TYPES[1:] if requantize else TYPES), random_shape(rng, elements // count + 1, 1)
    axis = pick(rng, [-1, -1, int(rng.integers(len(shape)))])
    lengths = pick(rng, [[0, 1, 2, 3, 4, 5], *([WIDTHS, [16, 32, 48], [17, 31, 61]] if axis == -1 else [])])
    style = pick(rng, ["dense", None])
    inputs = []
    for _ in range(count):
        shape[axis] = pick(rng, lengths)
        inputs.append(place(rng, dtype, shape, style))
    return joined(rng, inputs, axis, requantize)


def interleave_case(rng, elements):
    """A concatenation of dense rows that are narrow and not aligned, which the tiles layout takes."""
    requantize = rng.random() < 0.3
    dtype = pick(rng, BYTE_TYPES[1:] if requantize else [*BYTE_TYPES, *map(np.dtype, ["f2", "f4", "i8"])])
    widths = [pick(rng, [1, 2, 3, 5, 6, 7, 37]) for _ in range(pick(rng, [2, 3, 4, 8, 12]))]
    rows = int(rng.integers(2, 2 * elements // sum(widths) + 3))
    return joined(rng, [place(rng, dtype, (rows, width), "dense") for width in widths], 1, requantize, "dense")


def joined(rng, inputs, axis, requantize, style=None):
    dtype = inputs[0].view.dtype
    arrays, options = [each.array() for each in inputs], {"axis": axis}
    if requantize:
        options |= {"quant": [random_quantization(rng) for _ in inputs], "out_quant": random_quantization(rng)}
        arrays = [requantized(*each, options["out_quant"]) for each in zip(arrays, options["quant"], strict=True)]
    answer = np.concatenate([array.view(f"u{dtype.itemsize}") for array in arrays], axis).view(dtype)
    return Case("concatenate", inputs, place(rng, dtype, answer.shape, style), options, answer)


def logical_case(rng, elements):
    dtype, shape = pick(rng, BYTE_TYPES), random_shape(rng, elements)
    inputs = []
    for _ in range(2):
        own = [1 if rng.random() < 0.25 else extent for extent in shape][pick(rng, [0, 0, 0, 1]) :]
        inputs.append(truths(rng, dtype, own))
    return combined(rng, inputs)


def outer_case(rng, elements):
    """A logical operator with a row for each plane and another broadcast operand, which the canvas layout takes."""
    width = pick(rng, [*WIDTHS[1:], 300])
    shape = (2, int(rng.integers(2, elements // 600 + 3)), 256 // width + int(rng.integers(2, 30)), width)
    kept = [pick(rng, [(1, 1, 0, 1), (0, 1, 0, 1)]), pick(rng, [(1, 1, 1, 0), (0, 0, 1, 0), (0, 0, 1, 1)])]
    styles = [None, pick(rng, ["dense", "shifted"])]
    inputs = [
        truths(rng, U8, np.where(axes, shape, 1).tolist(), style) for axes, style in zip(kept, styles, strict=True)
    ]
    return combined(rng, inputs[:: pick(rng, [1, -1])], pick(rng, ["dense", "shifted"]))


def truths(rng, dtype, shape, style=None):
    placed = place(rng, dtype, shape, style)
    placed.memory *= rng.random(placed.memory.size) < 0.6
    return placed


def combined(rng, inputs, style=None):
    name, dtype = pick(rng, ["logical_and", "logical_or"]), inputs[0].view.dtype
    answer = np.asarray(getattr(np, name)(*(each.array().view(np.uint8) for each in inputs))).astype(dtype)
    in_place = inputs[0].view.shape == answer.shape and rng.random() < 0.2
    return Case(name, inputs, inputs[0] if in_place else place(rng, dtype, answer.shape, style), {}, answer)


CASES = {
    "copy": copy_case,
    "pad": pad_case,
    "fill_border": fill_border_case,
    "concatenate": concatenate_case,
    "interleave": interleave_case,
    "logical": logical_case,
    "outer": outer_case,
}


# Each kind of case with the layouts that can move it.
LAYOUTS = [
    *(
        (operator, layout)
        for operator in CASES
        if operator not in ("interleave", "outer")
        for layout in ("rows", "columns")
    ),
    *((operator, "shifts") for operator in ("copy", "pad", "concatenate")),
    ("interleave", "tiles"),
    ("logical", "bits"),
    ("outer", "bits"),
    ("outer", "canvas"),
]


def long_rows(operator, width=211):
    """Odd widths of bytes, with words that lie in one run and words that span two."""
    rng = np.random.default_rng(0)
    source, other = place(rng, U8, (3, 37, width), "dense"), place(rng, U8, (3, 37, 1), "dense")
    if operator == "copy":
        return Case("copy", [source], place(rng, U8, source.view.shape, "window"), {}, source.array())
    if operator == "concatenate":
        return joined(rng, [source, other, place(rng, U8, (3, 37, 90), "shifted")], 2, requantize=True)
    if operator == "logical":
        other.memory %= 2
        answer = np.logical_and(source.array(), other.array()).astype(U8)
        return Case("logical_and", [source, other], place(rng, U8, answer.shape, "dense"), {}, answer)
    options = {"mode": operator, "value": 9}
    answer = padded(source.array(), (2, 19), **options)
    return Case("pad", [source], place(rng, U8, answer.shape, "dense"), {"pad_width": (2, 19), **options}, answer)


def long_rows_layout(operator):
    return "bits" if operator == "logical" else "shifts"


def random_case(operator, seed, elements=4000):
    return CASES[operator](np.random.default_rng(seed), elements)


def random_config(layout, seed):
    """Any config of the layout. The local size is fixed, since PoCL compiles once more for each."""
    rng = np.random.default_rng([seed, 1])
    if layout == "rows":
        return Config((2,), {"LAYOUT": layout, "VEC": 64, "STEPS": pick(rng, [1, 3, 16, 1024])})
    return Config((8,), {"LAYOUT": layout, "VEC": pick(rng, [4, 16, 16]), "STEPS": pick(rng, [1, 3, 4, 6, 16])})
