"""Valid kernels that aim at weak spots are rewritten rightly, or else refused for a true reason."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from lwstune.model.choices import Always, Constants, RewriteChoice, Tile
from lwstune.model.device import Device
from lwstune.model.flags import split_words
from lwstune.model.launch import Memory
from lwstune.worker.program_cache import ProgramCache
from rewrites import captured, integer, outputs

HEAD = "kernel void k(global const int *a, global int *o, int n, int r) { int i = get_global_id(0);"
CASES = dict(
    each.split("\n", 1) for each in Path(__file__).with_name("awkward_kernels.txt").read_text().split("//// ")[1:]
)


def setting(name, key):
    return "".join(re.findall(f"// {key}: (.*)", CASES[name]))


def problem_of(name):
    local_size = tuple(map(int, setting(name, "local size").split())) or None
    text = CASES[name].replace("@", HEAD + (" int l = get_local_id(0);" if local_size else "")) + "}"
    arguments = (Memory(0), Memory(1), integer(300), integer(2))
    options = split_words(setting(name, "options"))
    return captured(text, (320 if local_size else 333,), arguments, local_size, options=options)


@pytest.fixture(scope="module")
def device(queue):
    """A GPU gets no tiles for so few groups."""
    return replace(Device.of(queue.device), kind="cpu")


@pytest.mark.parametrize("name", [name for name in CASES if not setting(name, "refused")])
def test_work_items_in_lockstep_give_the_originals_output(queue, device, name):
    problem, kernels = problem_of(name), ProgramCache(queue)
    keeps_groups = "barrier(" in CASES[name] and setting(name, "local size")
    tiles = [Tile((2,)), Tile((4,), merged=True)] if keeps_groups else [Tile((4,))]
    configs = [problem.adapt(RewriteChoice(tile, Constants.ALL).at((16,), Always()), device) for tile in tiles]
    assert all(configs), problem.refusal(device) or problem.space(device).census.excluded
    original, *rewrites = (problem.launches(each, device)[0] for each in (problem.default(device), *configs))
    expected = outputs(queue, kernels, original)
    for launch in rewrites:
        assert outputs(queue, kernels, launch) == expected, launch.variant.source.text


@pytest.mark.parametrize("name", [name for name in CASES if setting(name, "refused")])
def test_a_refusal_names_its_cause(device, name):
    problem = problem_of(name)
    assert setting(name, "refused") in (problem.refusal(device) or "".join(problem.space(device).census.excluded))


@pytest.mark.parametrize(
    ("start", "piece", "end", "most"),
    [
        ("o[i] = ", "a[{}] + ", "1;", 190),
        ("", "if (a[i] == {}) o[i] = 1; else ", ";", 90),
        ("", "if (a[i] == {}) return; o[i]++;", "", 90),
    ],
)
def test_generated_code_is_rewritten_until_it_nests_too_deeply(device, start, piece, end, most):
    def problem(count):
        text = f"{HEAD} {start}{''.join(map(piece.format, range(count)))}{end} }}"
        return captured(text, (4096,), (Memory(0), Memory(1), integer(300), integer(2)))

    deepest = problem(most)
    assert deepest.launches(max(deepest.space(device), key=lambda config: config["items_x"]), device)
    assert "nest too deeply" in problem(most + 20).refusal(device)
    assert "nest too deeply" in problem(2000).refusal(device)
