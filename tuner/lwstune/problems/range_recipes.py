"""How a range's config divides the work, and how a host without Python can launch it."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import mul

from lwstune.clsource.integers import number_in
from lwstune.clsource.scalar_uses import scalar_uses
from lwstune.clsource.scan import mentions, scan
from lwstune.clsource.tokens import Untouched
from lwstune.model.config import Config, Size, Value
from lwstune.model.device import Device
from lwstune.model.launch import Variant, round_up
from lwstune.model.size_range import Recipe, Uneven
from lwstune.opencl.front_end import parse
from lwstune.problems.call import Call
from lwstune.problems.posed import Posed
from lwstune.problems.regrouped import Regrouped, guarded_twin
from lwstune.tuning.range_checks import Tiling, classify

_LARGEST_STEP = 256  # a number above this is taken for no step along an axis
_SAMPLED_SIZES = 400


def tiling_of(problem: Posed, config: Config, device: Device) -> Tiling:
    """`problem` has a size at which the config runs."""
    ones = (1,) * len(problem.size)
    if isinstance(problem, Call):
        variants = {problem.variant(config)}
    else:
        variants = {launch.variant for launch in problem.launches(config, device)}
    numbers = [*config.params.values(), *(each for variant in variants for each in _literal_steps(variant, device))]
    steps = frozenset(each for each in numbers if type(each) is int and 1 < each <= _LARGEST_STEP)
    compared = [each for variant in variants for each in _compared_literals(variant, device)]
    large = [each for each in numbers if type(each) is int and each > _LARGEST_STEP]
    landmarks = frozenset(each for each in (*large, *compared) if type(each) is int and each > 1)
    if not isinstance(problem, Call) or problem.kernel.rewrite:
        return Tiling(ones, ones, steps, landmarks=landmarks)
    widths = (*_widths(problem, config), *ones)[: len(ones)]
    variant, tiles = problem.variant(config), tuple(map(mul, widths, (*(config.local_size or ()), *ones)))
    # A guarded kernel sees its global size rounded up to whole tiles.
    sees_rounding = problem.kernel.guarded and mentions(variant.source, "get_global_size")
    return Tiling(widths, tiles, steps, sees_rounding or not guarded_twin(variant, problem.axes, device), landmarks)


def tile_of(problem: Posed, config: Config, device: Device) -> Size:
    """Empty unless the kernel works in groups, each of which takes its time however little of its tile is needed."""
    if not isinstance(problem, Call) or problem.kernel.rewrite or not config.local_size:
        return ()
    tiling = tiling_of(problem, config, device)
    return tiling.tiles[: problem.axes] if tiling.sees_tiles else ()


def _compared_literals(variant: Variant, device: Device) -> tuple[int | float, ...]:
    """The numbers with which the code compares anything, such as a size that has a path of its own."""
    with suppress(Untouched):
        return scalar_uses(parse(device, variant), variant.entry).literals
    return ()


def _literal_steps(variant: Variant, device: Device) -> Iterator[int]:
    """The numbers by which the code divides, masks or steps. A kernel may have a tile that is no parameter."""
    try:
        tokens = [t for f in parse(device, variant).reachable(variant.entry).functions for t in f.body or ()]
    except Untouched:
        tokens = list(scan(variant.source).code)
    for operator, operand in itertools.pairwise(token for token in tokens if token not in ("(", "~")):
        if not operand[0].isdigit():
            continue
        with suppress(ValueError):  # a float
            number = number_in(operand)
            if operator in ("/", "%", "/=", "%=", "+="):
                yield number
            elif operator in ("&", "&=") and (number + 1).bit_count() == 1:
                yield number + 1
            elif operator in (">>", ">>="):
                yield 2 ** min(number, 64)


def recipes_of(
    at: Callable[[Size], Posed], home: Size, low: Size, high: Size, config: Config, device: Device
) -> tuple[Recipe, ...]:
    """None unless a size's remainders settle the macros, and the work-items are the size over fixed widths."""
    problem = at(home)
    if not isinstance(problem, Call) or problem.kernel.rewrite or problem.kernel.generator:
        return ()
    if problem.axes > len(home) or any(map(callable, problem.args)):
        return ()
    widths, tiling = _widths(problem, config), tiling_of(problem, config, device)
    uneven: Uneven = "round" if problem.kernel.guarded else "skip"
    if isinstance(problem, Regrouped) and guarded_twin(problem.variant(config), problem.axes, device):
        uneven = "driver"
    labels: dict[Size, tuple[tuple[str, Value], ...] | None] = {}
    for size in _sample(low, high, tiling):
        call, items = at(size), tuple(-(-extent // width) for extent, width in zip(size, widths, strict=False))
        assert isinstance(call, Call)
        if uneven == "skip" and round_up(items, config.local_size) != items:
            continue
        runs = call.adapt(config, device) == config
        if runs and call.work_items(config) != items:
            return ()
        labels[size] = call.variant(config).defines if runs else None
    classes = classify(labels, low, tiling)
    return tuple(
        Recipe(coverage, widths, defines, uneven) for defines, coverage in classes.items() if defines is not None
    )


def _widths(call: Call, config: Config) -> Size:
    """The smallest numbers of elements for each work-item that explain the launch."""
    return (
        call.per_item(config)
        if not call.kernel.global_size
        else tuple(-(-extent // items) for extent, items in zip(call.size, call.work_items(config), strict=False))
    )


def _sample(low: Size, high: Size, tiling: Tiling) -> list[Size]:
    """The corners, and random sizes, of which half nearly fill their last tile."""
    chance, sizes = random.Random(0), list(itertools.product(*zip(low, high, strict=True)))
    for number in range(_SAMPLED_SIZES):
        size = tuple(chance.randint(first, last) for first, last in zip(low, high, strict=True))
        if number % 2:
            whole = round_up(size, tiling.tiles)
            size = tuple(n - chance.randrange(width) for n, width in zip(whole, tiling.widths, strict=True))
        if all(first <= n <= last for first, n, last in zip(low, size, high, strict=True)):
            sizes.append(size)
    return sizes
