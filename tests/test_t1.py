"""`lwstune tune FILE.json`, for problems in the T1 format."""

import copy
import json
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import commands
import lwstune
from lwstune.model.device import Device
from lwstune.model.launch import Local
from lwstune.problems.t1 import read_t1

SOURCE = """
#ifndef kernel_tuner
#error
#endif
__kernel void add(__global float *sum, __global const float *a, __global const int *b, int n, __local float *spare) {
    for (int i = get_global_id(0) * TILE, end = min(i + TILE, n - (TILE == 3)); i < end; i++) sum[i] = a[i] + b[i];
}"""
PROBLEM = {
    "ConfigurationSpace": {
        "TuningParameters": [
            {"Name": "GROUP", "Type": "int", "Values": "[2**i for i in range(4, 6)]"},
            {"Name": "TILE", "Type": "uint", "Values": "[1, 2] + list(range(3, 5))"},
        ],
        "Conditions": [{"Parameters": ["GROUP", "TILE"], "Expression": "GROUP * TILE <= 96"}],
    },
    "KernelSpecification": {
        "Language": "OpenCL",
        "KernelName": "add",
        "KernelFile": "add.cl",
        "CompilerOptions": ["-cl-mad-enable"],
        "GlobalSize": {"X": "1000 / TILE", "Y": "1"},
        "LocalSize": {"X": "GROUP"},
        "Arguments": [
            {"Name": "sum", "Type": "float", "MemoryType": "Vector", "Size": 1000},
            {
                "Type": "float",
                "MemoryType": "Vector",
                "Size": "996 + max(TILE)",
                "FillType": "Constant",
                "FillValue": 0.5,
            },
            {"Type": "int32", "MemoryType": "Vector", "Size": 1000, "FillType": "Generator", "DataSource": "2 * i"},
            {"Type": "int32", "MemoryType": "Scalar", "FillValue": 1000},
            {"Type": "float2", "MemoryType": "Local", "Size": "GROUP"},
        ],
        "ReferenceArguments": [
            {"Name": "answer", "TargetName": "sum", "FillType": "BinaryRaw", "DataSource": "sum.bin"}
        ],
    },
}
SPEC = "KernelSpecification"


@pytest.fixture
def written(tmp_path):
    """Writes the problem, with other values at the dotted places."""
    (tmp_path / "add.cl").write_text(SOURCE)
    (2 * np.arange(1000, dtype=np.float32) + 0.5).tofile(tmp_path / "sum.bin")

    def write(changes=None):
        problem = copy.deepcopy(PROBLEM)
        for place, value in (changes or {}).items():
            *outer, last = (int(key) if key.isdecimal() else key for key in place.split("."))
            inner = problem
            for key in outer:
                inner = inner[key]
            inner[last] = value
        (path := tmp_path / "add.json").write_text(json.dumps(problem, indent=1))
        return path

    return write


def launches(path, queue):
    problem, device = read_t1(path, queue).problem, Device.of(queue.device)
    configs = (problem.adapt(config, device) for config in problem.space(device))
    return {(config.GROUP, config.TILE): problem.launches(config, device)[0] for config in configs}


def test_the_sample_is_valid_under_kernel_tuners_schema():
    schema = Path(find_spec("kernel_tuner").origin).parent / "schema" / "T1" / "1.0.0" / "input-schema.json"
    jsonschema.validate(PROBLEM, json.loads(schema.read_text()))


def test_the_command_tunes_it_and_rejects_what_is_wrong(written, db):
    done = commands.lwstune("tune", written(), "--mode", "exhaustive", "--db", db, "--json")
    (row,) = json.loads(done.stdout)
    assert (row["kernel"], row["local_size"]) == ("add", [row["params"]["GROUP"]])
    trials = lwstune.trials(db)
    assert len(trials) == 7
    assert set(trials[trials.status == "wrong"].param_TILE) == {3}
    assert row["counts"]["wrong"] == 2


def test_the_files_budget_counts_unless_the_command_gives_one(written, db):
    path = written({"Budget": [{"Type": "ConfigurationFraction", "BudgetValue": 0.25}]})
    assert "2 new trials" in commands.lwstune("tune", path, "--db", db).stderr
    done = commands.lwstune("tune", path, "--db", db, "--trials", 3, "--force", "--sampler", "TPE")
    assert "3 new trials" in done.stderr
    assert "configs: " in done.stderr


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {f"{SPEC}.GlobalSizeType": "CUDA", f"{SPEC}.GlobalSize": {"X": "ceil(1000 / GROUP / TILE)"}},
        {f"{SPEC}.ProblemSize": [1000], f"{SPEC}.GlobalSize": {"X": "ProblemSize[0] / TILE"}},
        {f"{SPEC}.ProblemSize": 1000, f"{SPEC}.GridDivX": ["GROUP", "TILE"], f"{SPEC}.GlobalSize": {"X": "7"}},
    ],
)
def test_each_way_to_give_the_sizes_means_the_same(written, queue, changes):
    found = launches(written(changes), queue)
    assert len(found) == 7
    assert (found[32, 3].global_size, found[32, 3].local_size, found[32, 3].arguments[4]) == ((352,), (32,), Local(256))


def test_a_file_from_a_windows_editor(written, queue):
    clean = launches(path := written(), queue)
    text = path.read_text().replace('"Conditions"', '"conditions"').replace("OpenCL", "opencl")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert launches(path, queue) == clean


def test_the_default_is_the_stated_one_or_needs_no_bounds_check(written, queue):
    def default(changes):
        return read_t1(written(changes), queue).problem.default(Device.of(queue.device)).params

    assert default({"ConfigurationSpace.TuningParameters.0.Default": 32}) == {"GROUP": 32, "TILE": 1}
    assert default({"ConfigurationSpace.TuningParameters.0.Values": "[16, 20]"}) == {"GROUP": 20, "TILE": 1}


@pytest.mark.parametrize(
    "place",
    [
        "ConfigurationSpace.TuningParameters.0.Values",
        "ConfigurationSpace.Conditions.0.Expression",
        f"{SPEC}.GlobalSize.X",
        f"{SPEC}.LocalSize.X",
        f"{SPEC}.Arguments.0.Size",
        f"{SPEC}.Arguments.2.DataSource",
        f"{SPEC}.Arguments.4.Size",
    ],
)
def test_no_expression_runs_as_python(written, queue, tmp_path, place):
    with pytest.raises(lwstune.InputError, match=f"{place.rpartition('.')[2]}: .*may not use"):
        read_t1(written({place: f"open({str(tmp_path / 'made')!r}, 'w')"}), queue)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (SPEC, None, "KernelSpecification is missing"),
        (f"{SPEC}.Language", "CUDA", 'Language is "CUDA"; give one of OpenCL'),
        (f"{SPEC}.KernelFile", "none.cl", "the path of a file"),
        (f"{SPEC}.LocalSize", "GROUP", "give an object"),
        (f"{SPEC}.LocalSize.X", "GROUPS", "there is no GROUPS"),
        (f"{SPEC}.GlobalSize.X", "[1]", "give a number"),
        (f"{SPEC}.Arguments.0.Size", 2**60, "fits the device"),
        (f"{SPEC}.Arguments.0.Size", "TILE", "same for all configs"),
        (f"{SPEC}.Arguments.0.Size", 999, "a file of 3,996 bytes"),
        (f"{SPEC}.Arguments.1.FillType", "Script", r"Arguments\[1\].FillType"),
        (f"{SPEC}.Arguments.3.FillValue", 2**31, "that int32 can hold"),
        (f"{SPEC}.Arguments.3.FillValue", None, "FillValue is missing"),
        (f"{SPEC}.ReferenceArguments.0.TargetName", "a", "the Name of an argument"),
        ("ConfigurationSpace.TuningParameters.1.Name", "GROUP", "not in use"),
        ("ConfigurationSpace.TuningParameters.1.Values", "[1.5]", "of the type uint"),
        ("ConfigurationSpace.Conditions.0.Expression", "TILE > 9", "TILE > 9"),
        ("Budget", [{"Type": "TuningDuration", "BudgetValue": 0}], "above 0"),
    ],
)
def test_a_bad_value_is_named(written, queue, place, value, cause):
    with pytest.raises(lwstune.InputError, match=f"add.json: .*{cause}"):
        read_t1(written({place: value}), queue)
