"""A source's digest stands for one build, and the layer and Python give the same one."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layer_runs import BUILD
from lwstune.capture import layer
from lwstune.compiler.sources import source_of_build
from lwstune.model.source import Source, digest_of

needs_layer = pytest.mark.skipif(layer.library() is None, reason="the layer is not built")

FILES = [f"{folder}/{name}" for folder in (".", "one", "two", "with space") for name in ("a.h", "b.h")]
LINES = [
    '#include "a.h"',
    "#include <b.h>",
    ' # /* a\n */ include/**/"one/b.h" // "a.h"',
    "#inc\\\nlude <../two/a.h>",
    "%:include_next <a.h>",
    '// #include "b.h"',
    'char *text = "/* \\" #include <a.h>";',
    "char quote = '\"'; /*",
    "*/ it's",
    '#if __has_include("b.h")',
    '#define NAME "a.h" ',
    "#define NAME TEXT(b.h)",
    "#define FOLDER two",
    "#include NAME",
    "#include TEXT(FOLDER/a.h)",
    "é" * 29,
]
OPTIONS = ["-I one", "-Itwo", '-I "with space"', '-DNAME=\\"b.h\\"', '-D FOLDER="one"', '-DX="a  b"', "-w"]
TEXTS = st.builds(str.join, st.sampled_from(["\n", "\r\n"]), st.lists(st.sampled_from(LINES), max_size=5))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text.encode())


def layers_record(text, options):
    function = ctypes.CDLL(str(layer.library())).lwstune_source_record
    function.restype = ctypes.c_char_p
    return json.loads(function(text.encode(), options.encode()))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@needs_layer
@settings(max_examples=300)
@given(TEXTS, st.dictionaries(st.sampled_from(FILES), TEXTS), st.lists(st.sampled_from(OPTIONS), max_size=4))
def test_the_layer_and_python_find_the_same_headers_and_digest(text, files, options):
    for name in FILES:
        Path(name).unlink(missing_ok=True)
    write(files)
    source, record = source_of_build(text, " ".join(options)), layers_record(text, " ".join(options))
    assert (record["flags"], tuple(map(tuple, record["headers"]))) == (source.flags, source.headers)
    assert record["digest"] == source.digest


@needs_layer
def test_the_digests_agree_at_every_length():
    for length in range(130):
        assert layers_record("x" * length, "")["digest"] == Source.of("x" * length).digest


def test_the_order_of_include_folders_counts_only_where_it_chooses_a_header():
    write({"lib/api.h": "#include <config.h>", "lib/config.h": "#define ADD 0", "own/other.h": ""})

    def digests():
        return {source_of_build('#include "api.h"', order).digest for order in ("-Ilib -Iown", "-Iown -Ilib")}

    assert digests() == {digest_of('#include "api.h"', "#include <config.h>", "#define ADD 0")}
    write({"own/config.h": "#define ADD 5"})
    assert len(digests()) == 2


def test_it_counts_which_of_two_headers_exists():
    text = '#if __has_include("a.h")\n#elif __has_include("b.h")\n#endif'
    write({"a.h": ""})
    first = source_of_build(text, "")
    shutil.move("a.h", "b.h")
    assert source_of_build(text, "") != first


def test_a_header_is_found_through_macros_and_beside_a_link():
    write({"store/real.h": '#include "next.h"', "lib/next.h": "found"})
    Path("lib/link.h").symlink_to("../store/real.h")
    source = source_of_build("#include TEXT(FOLDER/link.h)", f"-D FOLDER={os.path.realpath('lib')}")
    assert [text for _, text in source.headers] == ['#include "next.h"', "found"]


def test_double_quotes_in_a_macro_are_dropped_as_drivers_drop_them():
    source = source_of_build("", """-DA="255" -D "B=1 + 2" -DC='c' -UD -w""")
    assert source.macro_lines == "#define A 255\n#define B 1 + 2\n#define C 'c'\n#undef D\n"
    with pytest.raises(ValueError, match="drivers differ"):
        _ = source_of_build("", '-DA=\\"text\\"').macro_lines


@needs_layer
def test_the_layers_files_form_no_circle():
    """A file and its header are one module, which depends on those that it includes or whose symbols it uses."""
    sources = sorted(BUILD["SOURCES"].glob("*.[ch]"))
    subprocess.run(["cc", *BUILD["FLAGS"], "-O0", "-c", *(each for each in sources if each.suffix == ".c")], check=True)
    symbols = re.findall(r"^(\w+)\.o:\w* +(\w) (\w+)$", subprocess.getoutput("nm -gA *.o"), re.MULTILINE)
    owners = {name: module for module, kind, name in symbols if kind != "U"}
    needs = {(module, owners[name]) for module, _, name in symbols if name in owners}
    needs |= {(path.stem, name) for path in sources for name in re.findall(r'#include "(\w+)\.h"', path.read_text())}
    assert ("entry", "apply") in needs
    order = TopologicalSorter()
    for module, other in needs:
        if module != other:
            order.add(module, other)
    order.prepare()
