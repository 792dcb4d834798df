"""Runs clang on texts in memory, and adds the few calls that its Python bindings lack."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from clang import cindex
from clang.cindex import Cursor, TranslationUnit

from lwstune.compiler.untouched import Untouched

HEADERS = Path(cindex.__file__).parent / "native" / "resource" / "include"
MAIN = "/lwstune/source.cl"

_REMEDY = "run `pip install --force-reinstall libclang-ng`"
_INTEGER, _FLOAT, _STRING = 1, 2, 4  # CXEvalResultKind
_FURTHER_CALLS = [
    ("clang_Location_isFromMainFile", [cindex.SourceLocation], ctypes.c_int),
    ("clang_getCursorUnaryOperatorKind", [Cursor], ctypes.c_int),
    ("clang_Cursor_getVarDeclInitializer", [Cursor], Cursor),
    ("clang_Cursor_Evaluate", [Cursor], ctypes.c_void_p),
    ("clang_EvalResult_getKind", [ctypes.c_void_p], ctypes.c_int),
    ("clang_EvalResult_isUnsignedInt", [ctypes.c_void_p], ctypes.c_uint),
    ("clang_EvalResult_getAsUnsigned", [ctypes.c_void_p], ctypes.c_ulonglong),
    ("clang_EvalResult_getAsLongLong", [ctypes.c_void_p], ctypes.c_longlong),
    ("clang_EvalResult_getAsDouble", [ctypes.c_void_p], ctypes.c_double),
    ("clang_EvalResult_getAsStr", [ctypes.c_void_p], ctypes.c_char_p),
    ("clang_EvalResult_dispose", [ctypes.c_void_p], None),
]
# By CXUnaryOperatorKind. A leading "x" stands for the operand of a postfix one.
_UNARY = {1: "x++", 2: "x--", 3: "++", 4: "--", 5: "&", 6: "*", 7: "+", 8: "-", 9: "~", 10: "!", 13: "__extension__"}


@cache
def _library() -> Any:
    try:
        library = cindex.conf.lib
        for call in _FURTHER_CALLS:
            cindex.register_function(library, call, False)
    except cindex.LibclangError as error:
        raise Untouched(f"libclang does not load ({error}); {_REMEDY}") from None
    # The packages `libclang` and `clang` install older bindings over the same files.
    if not hasattr(Cursor, "is_function_inlined") or not HEADERS.is_dir():
        raise Untouched(f"another package has replaced the files of libclang-ng; {_REMEDY}")
    return library


@cache
def _index() -> cindex.Index:
    library, index = _library(), cindex.Index.create()
    # Otherwise clang keeps the process's handlers of SIGSEGV and SIGFPE, on which some drivers rely.
    library.clang_toggleCrashRecovery(0)
    return index


def compile_text(text: str, arguments: Sequence[str], files: Mapping[str, str] | None = None) -> TranslationUnit:
    """Parses OpenCL C. `files` has the texts of other paths, which need not exist."""
    texts = {MAIN: text, **(files or {})}
    unsaved = [(path, each.encode(errors="surrogatepass")) for path, each in texts.items()]
    try:
        return _index().parse(MAIN, ["-x", "cl", "-ferror-limit=0", "-fbracket-depth=1024", *arguments], unsaved)
    except cindex.TranslationUnitLoadError:
        raise Untouched("clang cannot read it with its build options") from None


def errors_of(unit: TranslationUnit) -> list[cindex.Diagnostic]:
    return [each for each in unit.diagnostics if each.severity >= cindex.Diagnostic.Error]


def span(cursor: Cursor) -> tuple[int, int]:
    """The offsets of a cursor's first byte and of the byte after its last. A macro counts as its name."""
    library, start, end = _library(), ctypes.c_uint(), ctypes.c_uint()
    extent = library.clang_getCursorExtent(cursor)
    library.clang_getInstantiationLocation(library.clang_getRangeStart(extent), None, None, None, start)
    library.clang_getInstantiationLocation(library.clang_getRangeEnd(extent), None, None, None, end)
    return start.value, end.value


def is_ours(cursor: Cursor) -> bool:
    """Whether the source declares it, and not OpenCL's header or the compiler."""
    return bool(_library().clang_Location_isFromMainFile(cursor.location))


def unary_operator(cursor: Cursor) -> str:
    """Empty for one that OpenCL C does not have."""
    return _UNARY.get(_library().clang_getCursorUnaryOperatorKind(cursor), "")


def initializer(variable: Cursor) -> Cursor | None:
    return Cursor.from_result(_library().clang_Cursor_getVarDeclInitializer(variable), variable)


def evaluate(cursor: Cursor) -> int | float | str | None:
    """The value of a constant expression, or of a variable's initializer. None if it is not constant."""
    library = _library()
    result = library.clang_Cursor_Evaluate(cursor)
    if not result:
        return None
    kind, value = library.clang_EvalResult_getKind(result), None
    if kind == _INTEGER and library.clang_EvalResult_isUnsignedInt(result):
        value = library.clang_EvalResult_getAsUnsigned(result)
    elif kind == _INTEGER:
        value = library.clang_EvalResult_getAsLongLong(result)
    elif kind == _FLOAT:
        value = library.clang_EvalResult_getAsDouble(result)
    elif kind == _STRING:
        value = library.clang_EvalResult_getAsStr(result).decode(errors="replace")
    library.clang_EvalResult_dispose(result)
    return value
