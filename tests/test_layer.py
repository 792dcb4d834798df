"""The OpenCL layer, under a C program. Rewrites here add a mark to their output, so the program can tell which ran."""

import importlib.util
import os
import shutil
import signal
import stat
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captures import regrouping_step, rewrite_step, rule_of
from commands import python
from faulty import require_cpu
from layer_runs import BUILD, Program, compile_c, driver_of, linking, pyopencl_loader
from lwstune.capture import capture_file, layer, winners_file
from lwstune.capture.winners import launch_of
from lwstune.errors import InputError
from lwstune.model.data import Binding, ImageLayout
from lwstune.model.device import DeviceKey
from lwstune.model.guard import Call, Guard, Remainders
from lwstune.model.launch import Local, Memory, Sampler
from lwstune.model.step import Computed

pytestmark = pytest.mark.skipif(layer.library() is None, reason="the layer is not built")

SERVED = "plain steps two_steps in_place sub_buffers overlapping user_event threads devices cloned released cached"
SERVED += (
    " no_host_access profiling mistakes virtual_memory huge_input offset local_size image host_memory kept_arguments"
)
COUNTING = np.arange(4096, dtype=np.int32)
SEVEN = np.int32(7).tobytes()
ADD = """kernel void rewrite(global int *out, global const int *in, int step, uint size) {
        for (size_t i = get_global_id(0); i < size; i += get_global_size(0))
            out[i + START] = in[i + START] + step + 1000000;
    }"""
LOOK = rewrite_step(
    """kernel void look(global int *out, read_only image2d_t in, sampler_t sampler, local int *spare) {
        int i = get_global_id(0); out[i] = read_imagei(in, sampler, (int2)(i, 0)).x + 1000000;
    }""",
    "look",
    4,
)
RESHAPED = rewrite_step(ADD, "rewrite", 3, (16,), per_item=3, options=["-DSTART=0"])


@pytest.fixture(scope="module")
def executable(tmp_path_factory):
    return compile_c(
        "program.c", tmp_path_factory.mktemp("layer") / "program", "-DOLD_LOOKUP", *linking(pyopencl_loader())
    )


@pytest.fixture
def program(executable, queue, tmp_path):
    return Program(executable, tmp_path, queue.device.platform.name)


@pytest.fixture(scope="module")
def recording(executable, queue):
    program = Program(executable, executable.parent / "first", queue.device.platform.name)
    ran, recording = program.under_layer(SERVED)
    assert ran == dict.fromkeys(SERVED.split(), "original")
    return recording


@pytest.fixture(scope="module")
def any_size(recording):
    launch = at(recording, 1001)
    return Guard(launch.device, launch.source.digest, "add", (1,), (1 << 40,))


@pytest.fixture(scope="module")
def rules(any_size):
    with_offset = rewrite_step(ADD, "rewrite", 3, per_item=20, options=["-DSTART=5"])
    return [
        rule_of("any", any_size, RESHAPED),
        rule_of("offset", replace(any_size, offset=(5,)), with_offset),
        rule_of("local", replace(any_size, local_size=(8,)), RESHAPED),
        rule_of("image", replace(any_size, kernel="look", buffers=(0, 1), aliases=()), LOOK),
    ]


def at(recording, size):
    (launch,) = (launch for launch in recording.launches if launch.size == (size,))
    return launch


def contents(launch):
    return [region.initial.view(np.int32) for region in launch.snapshot().regions]


def test_a_launch_is_recorded_with_its_device_source_and_arguments(recording, queue):
    launch = at(recording, 1001)
    assert (recording.processes, recording.damaged) == (1, ())
    assert (launch.device, launch.kernel, launch.count) == (DeviceKey.of(queue.device), "add", 3)
    assert (launch.arguments, launch.varying) == ((Memory(0), Memory(1), SEVEN), set())
    assert "kernel void add" in launch.source.text
    assert [(Path(path).name, text) for path, text in launch.source.headers] == [("bias.h", "#define BIAS 0\n")]
    assert 0 < launch.seconds < 5
    assert (at(recording, 1007).offset, at(recording, 1008).local_size) == ((5,), (8,))


@pytest.mark.parametrize(
    "size",
    [1004, 1009, 1011, 1012, 1013, 1014, 1016, 1018],
    ids=["in place", "user event", "sub-devices", "cloned", "released", "binary", "no host access", "after mistakes"],
)
def test_buffers_are_saved_as_they_were_before_the_launch(recording, size):
    launch = at(recording, size)
    assert (launch.source, launch.arguments[2]) == (at(recording, 1001).source, SEVEN)
    assert [list(each) for each in contents(launch)] == [list(COUNTING)] * len(launch.bindings)


def test_only_memory_that_overlaps_shares_a_region(recording):
    assert at(recording, 1004).arguments[:2] == (Memory(0), Memory(0))
    assert at(recording, 1005).bindings == (Binding(0, 0, 8192), Binding(1, 0, 8192))
    assert np.array_equal(np.concatenate(contents(at(recording, 1005))), COUNTING)
    assert at(recording, 1006).bindings == (Binding(0, 0, 16384), Binding(0, 8192, 4096))


def test_misaligned_memory_is_known_as_such_and_aligned_for_trials(recording):
    launch = at(recording, 1024)
    assert (launch.bindings[1], launch.snapshot().bindings[1]) == (Binding(1, 4, 16384), Binding(1, 0, 16384))
    assert np.array_equal(contents(launch)[1], COUNTING)


def test_images_samplers_and_local_memory_are_saved(recording):
    launch = at(recording, 1015)
    assert launch.arguments == (Memory(0), Memory(1), Sampler(False, 0x1131, 0x1140), Local(64))
    assert launch.snapshot().regions[1].image == ImageLayout(0x10B0, 0x10D9, (1024, 4), 0x10F1)
    assert np.array_equal(contents(launch)[1], COUNTING)


def test_a_few_sets_of_scalars_stay_apart_and_many_are_joined(recording):
    two = {launch.arguments[2]: launch.count for launch in recording.launches if launch.size == (1003,)}
    assert two == {np.int32(0).tobytes(): 3, np.int32(1).tobytes(): 2}
    assert (at(recording, 1002).count, at(recording, 1002).varying) == (100, {2})
    assert (at(recording, 1010).count, at(recording, 1010).varying) == (200, {2})


@pytest.mark.parametrize(("size", "reason"), [(1020, "virtual memory"), (22, "too light")])
def test_a_launch_that_is_not_saved_has_its_reason_and_its_time(recording, size, reason):
    launch = at(recording, size)
    assert (launch.snapshot, launch.count) == (None, 1)
    assert reason in launch.unsaved
    assert launch.seconds


@settings(max_examples=80)
@given(st.sampled_from(["tally", ".launch", ".program", ".data"]), st.integers(0, 600), st.binary(), st.booleans())
def test_a_damaged_capture_is_refused_or_ignored(recording, tmp_path, kind, position, junk, cut):
    whole = at(recording, 1001)
    data = whole.snapshot.path
    names = {"tally": "tally", ".launch": f"{data.stem}.launch", ".program": f"{whole.source.digest}.program"}
    for name in (*names.values(), data.name):
        shutil.copy(data.with_name(name), tmp_path)
    path = tmp_path / names.get(kind, data.name)
    content = path.read_bytes()
    position %= len(content)
    path.write_bytes(content[:position] + (b"" if cut else junk + content[position + len(junk) :]))
    try:
        launches = capture_file.read(tmp_path).launches
    except InputError:
        assert kind == "tally"
        return
    for launch in launches:
        assert (launch.source, launch.size, launch.arguments) == (whole.source, whole.size, whole.arguments)
        assert launch.snapshot().bindings == whole.bindings if launch.snapshot else "damaged" in launch.unsaved


def test_one_source_that_is_compiled_and_linked_is_the_same_program_and_no_other_build_is(program, rules, queue):
    if "PoCL 3.0" in queue.device.platform.version:
        pytest.skip("this driver crashes on a linked program by itself")
    others = "linked_parts binary_loosely sets_variable"
    if "PoCL" not in queue.device.platform.version:  # which makes no kernel of these even without the layer
        others = f"linked_loosely compiled_again {others}"
    ran, recording = program.under_layer(f"linked {others}", rules)
    assert ran == {"linked": "rewrite"} | dict.fromkeys(others.split(), "original")
    assert "linked from several parts" in at(recording, 1025).unsaved
    assert "variables" in at(recording, 1029).unsaved


def test_a_drivers_variables_make_it_another_driver(program, rules, queue, monkeypatch):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DA=1  -DB ")
    monkeypatch.setenv("AMD_OCL_BUILD_OPTIONS_APPEND", "-O0")
    ran, recording = program.under_layer("plain", rules)
    device = at(recording, 1001).device
    assert (ran, device) == ({"plain": "original"}, DeviceKey.of(queue.device))
    own = rules[0]._replace(guard=replace(rules[0].guard, device=device))
    assert program.under_layer("plain", [own])[0] == {"plain": "rewrite"}


def test_an_extension_turns_winners_off_only_for_the_kernel_that_it_changes(program, rules):
    for way in ("extension", "old_extension"):
        ran, _ = program.under_layer(f"{way} plain", rules)
        if way not in ran and way == "extension":
            pytest.skip("this driver has no unified shared memory")
        assert (ran.get(way, "original"), ran["plain"]) == ("original", "rewrite")


def test_a_queue_whose_launches_can_be_replayed_turns_winners_off(program, rules):
    ran, _ = program.under_layer("plain replayed_queue cloned", rules)
    assert ran == {"plain": "rewrite", "cloned": "original"}


def test_the_driver_gets_pyopencls_options_as_it_would_without_the_layer():
    script = """if True:
        import pyopencl as cl
        context = cl.create_some_context(False)
        program = cl.Program(context, "kernel void k() {}").build("-DA")
        print(program.get_build_info(context.devices[0], cl.program_build_info.OPTIONS))
    """
    variables = {**os.environ, "PYOPENCL_BUILD_OPTIONS": "-DB", "PYOPENCL_NO_CACHE": "1"}
    plain, under_layer = (python("-c", script, env=each).stdout for each in (variables, layer.environment(variables)))
    assert under_layer == plain
    assert "-DB" in plain


def test_a_rewrite_is_not_built_in_a_callback_and_a_foreign_queue_is_still_refused(queue, program, rules):
    require_cpu(queue)  # NVIDIA's driver takes a foreign queue, with buffers that it cannot reach
    ran, _ = program.under_layer("callbacks foreign_queue native_kernel", rules)
    assert ran.pop("native_kernel", "original") == "original"  # Not every device has them.
    assert ran == {"callbacks": "original", "later_callbacks": "rewrite", "foreign_queue": "rewrite"}


def test_recording_neither_hangs_nor_changes_error_codes(program):
    _, recording = program.under_layer("refused asking_callback extension_queue ends_context plain")
    assert at(recording, 1034).unsaved == "it waited for a user event"
    assert at(recording, 1001).snapshot


def test_a_run_that_saves_nothing_times_launches_and_writes_no_source(program):
    _, recording = program.under_layer("plain", limits=[0])
    assert at(recording, 1001).seconds
    assert not any(b"kernel void" in path.read_bytes() for path in (program.folder / "capture1").iterdir())


def test_children_get_every_layer(program):
    other = shutil.copy(layer.library(), program.folder / "other.so")
    assert program.under_layer("starts_child", OPENCL_LAYERS=str(other))[0] == {
        "starts_child": f"{other}:{layer.library()}"
    }


def test_the_cache_loses_its_oldest_files_when_it_is_full(program):
    folder = program.folder / "cache" / "lwstune" / "layer"
    folder.mkdir(parents=True)
    for age in range(6):
        with (folder / f"{age}.source").open("wb") as file:
            file.truncate(100 << 20)
        os.utime(file.name, (1000 - age, 1000 - age))
    program.run("cached", program.environment(OPENCL_LAYERS=str(layer.library())))
    assert sorted(path.stem for path in folder.glob("?.source")) == ["0", "1", "2"]


def test_changing_sizes_do_not_fill_the_disk_and_a_kill_loses_nothing(program):
    _, recording = program.under_layer("many_sizes killed", status=-signal.SIGKILL)
    assert sum(launch.count for launch in recording.launches) == 300
    assert len(recording.launches) < 70
    saved = sorted(launch.size[0] for launch in recording.launches if launch.snapshot)
    assert saved == [*range(2000, 2032), 2048]
    assert {stat.S_IMODE(path.stat().st_mode) for path in (program.folder / "capture1").iterdir()} == {0o600}


def test_a_program_may_exit_without_waiting(program):
    _, recording = program.under_layer("unawaited")
    assert at(recording, 1023).unsaved == "the program ended before this launch did"


def test_the_size_limit_holds_across_processes(program):
    _, recording = program.under_layer("plain cloned", limits=[40000], FORK="1")
    assert (recording.processes, at(recording, 1001).count, at(recording, 1012).count) == (2, 6, 2)
    assert sorted(launch.unsaved for launch in recording.launches) == ["", "the recording reached its size limit"]


def test_rewrites_serve_every_way_of_launching_and_are_counted(program, rules):
    ran, recording = program.under_layer(SERVED, rules)
    assert ran == dict.fromkeys(SERVED.split(), "rewrite")
    assert [(at(recording, size).served_by, at(recording, size).count) for size in (1001, 1007)] == [
        ("any", 3),
        ("offset", 1),
    ]
    assert not any(launch.snapshot for launch in recording.launches)


@pytest.mark.parametrize(
    ("changes", "served"),
    [
        ({"low": (1004,), "high": (1005,)}, "in_place sub_buffers"),
        ({"remainders": (Remainders.none("x", (2,)),)}, "in_place overlapping host_memory"),
        ({"scalars": ((2, Computed(("+", "x", -997), SEVEN)),)}, "in_place"),
        ({"scalars": ((2, SEVEN),), "buffers": (0, 1), "aliases": ()}, "plain sub_buffers host_memory"),
        ({"buffers": (0, 1), "aliases": ((1, 0),)}, "in_place"),
        ({"buffers": (0, 1), "alignment": 16}, "plain two_steps in_place sub_buffers overlapping"),
    ],
)
def test_a_rule_serves_just_the_launches_for_which_python_says_it_holds(program, recording, any_size, changes, served):
    guard = replace(any_size, **changes)
    sizes = {
        "plain": 1001,
        "two_steps": 1003,
        "in_place": 1004,
        "sub_buffers": 1005,
        "overlapping": 1006,
        "offset": 1007,
        "host_memory": 1024,
    }
    ran, _ = program.under_layer(" ".join(sizes), [rule_of("rule", guard, RESHAPED)], limits=[0])
    assert ran == {way: "rewrite" if way in served.split() else "original" for way in sizes}
    for way, size in sizes.items():
        launch = next(launch for launch in recording.launches if launch.size == (size,))
        assert guard.holds(Call.of(launch_of(launch), launch.bindings, launch.device)) == (ran[way] == "rewrite")


def test_the_original_runs_when_a_winner_cannot(program, any_size):
    only = {size: replace(any_size, low=(size,), high=(size,)) for size in (1001, 1004, 1005, 1012)}
    rules = [
        rule_of("bad text", only[1001], rewrite_step("kernel void broken(", "broken", 3)),
        rule_of("huge group", only[1004], regrouping_step((1 << 20,), 3)),
        rule_of("lacks an argument", only[1005], RESHAPED._replace(arguments=RESHAPED.arguments[:3])),
        rule_of("local size", only[1012], regrouping_step((4,), 3)),
        rule_of("behind the others", any_size, RESHAPED),
    ]
    ran, recording = program.under_layer("plain in_place sub_buffers cloned", rules)
    assert set(ran.values()) == {"original"}
    assert (at(recording, 1001).failure, at(recording, 1001).count) == ("its winner did not build", 3)
    assert all("refused" in at(recording, size).failure and at(recording, size).snapshot for size in (1004, 1005))
    assert (at(recording, 1012).served_by, at(recording, 1012).failure) == ("local size", "")


def test_another_header_option_or_driver_is_a_miss_and_another_folder_is_not(program, any_size):
    rule = rule_of("any", any_size, RESHAPED)
    others = [any_size.device._replace(driver="new"), any_size.device._replace(compute_units=999)]
    elsewhere = [rule._replace(guard=replace(any_size, device=device)) for device in others]
    assert program.under_layer("plain", elsewhere)[0] == {"plain": "original"}
    assert program.under_layer("plain", [rule], OPTIONS="-I include -DX")[0] == {"plain": "original"}
    shutil.copytree(program.header.parent, program.folder / "moved")
    program.header.write_text("#define BIAS (0)\n")
    assert program.under_layer("plain", [rule])[0] == {"plain": "original"}
    assert program.under_layer("plain", [rule], OPTIONS="-Imoved")[0] == {"plain": "rewrite"}


def test_rules_of_another_version_never_launch(program, rules, monkeypatch):
    monkeypatch.setattr(winners_file, "RULES_VERSION", winners_file.RULES_VERSION - 1)
    assert program.under_layer("plain", rules)[0] == {"plain": "original"}


def test_an_exported_layer_needs_one_variable_and_serves_cached_binaries(program, rules, monkeypatch):
    program.under_layer("cached")
    monkeypatch.setenv("XDG_CACHE_HOME", str(program.folder / "cache"))
    library = layer.export(program.folder / "shipped", rules)
    elsewhere = program.environment(OPENCL_LAYERS=str(library), XDG_CACHE_HOME=str(program.folder / "other"))
    assert program.run("plain cached", elsewhere) == {"plain": "rewrite", "cached": "rewrite"}

    (rewrite,) = program.folder.glob("other/lwstune/layer/*.rewrite")
    built = rewrite.stat().st_ino
    assert (program.run("plain", elsewhere), rewrite.stat().st_ino) == ({"plain": "rewrite"}, built)
    rewrite.write_bytes(rewrite.read_bytes()[:-100])
    assert program.run("plain", elsewhere) == {"plain": "rewrite"}

    winners = library.with_name(winners_file.NAME)
    assert winners.stat().st_mode == (program.folder / "cached.bin").stat().st_mode
    winners.write_bytes(winners.read_bytes().replace(b"any", b"Any"))
    assert program.run("plain", elsewhere) == {"plain": "original"}


@pytest.mark.parametrize("variable", ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"])
def test_the_layer_gets_past_a_loader_without_layers(program, rules, queue, variable):
    package = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cuda_opencl")
    if not package:
        pytest.skip("the CUDA toolkit's loader is not installed")
    loader = Path(package.submodule_search_locations[0], "lib", "libOpenCL.so.1")
    program.path = compile_c("program.c", program.folder / "program", *linking(loader))
    program.variables = {"OCL_ICD_VENDORS": f"{program.folder}/"}
    if variable == "OCL_ICD_VENDORS":
        (program.folder / "driver.icd").write_text(f"{driver_of(queue.device.platform)}\n")
    else:
        program.variables[variable] = f"no-such-driver.so:{driver_of(queue.device.platform)}"
    ran, recording = program.under_layer("plain user_event profiling image", rules[:1])
    assert ran == {"plain": "rewrite", "user_event": "rewrite", "profiling": "rewrite", "image": "original"}
    assert at(recording, 1001).count == 3
    assert np.array_equal(contents(at(recording, 1015))[1], COUNTING)


def test_a_loader_may_be_closed_and_another_opened(tmp_path):
    script = f"""if True:
        import _ctypes, ctypes, shutil
        first = ctypes.CDLL(shutil.copy({str(pyopencl_loader())!r}, {str(tmp_path / "first.so")!r}))
        first.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))
        _ctypes.dlclose(first._handle)
        import pyopencl as cl
        print(cl.Buffer(cl.create_some_context(False), 0, 64).size)
    """
    assert python("-c", script, env=layer.environment(os.environ)).stdout == "64\n"


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_layer_is_clean_under_sanitizers(queue, program, rules, sanitizers):
    if queue.device.platform.name.startswith("NVIDIA"):
        pytest.skip("this driver offers no device under a sanitizer")
    flags = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-O1", "-g"]
    library = program.folder / layer.NAME
    BUILD["compile_layer"](library, "cc", [*flags, "-Werror"])
    program.path = compile_c("program.c", program.folder / "program", *flags, *linking(pyopencl_loader()))
    # The drivers are not instrumented, and they leak.
    program.variables = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "ignore_noninstrumented_modules=1"}
    ran, recording = program.under_layer(SERVED, library=library)
    assert (set(ran.values()), at(recording, 1010).count) == ({"original"}, 200)
    assert set(program.under_layer(SERVED, rules, library)[0].values()) == {"rewrite"}
