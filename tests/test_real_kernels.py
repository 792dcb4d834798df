"""Kernels that others wrote are typed, and their rewrites build."""

import os
from pathlib import Path

import pytest


def test_pyclesperantos_kernels(queue, native, monkeypatch):
    pytest.importorskip("pyclesperanto_opencl")
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts/bench")
    from real_kernels import check
    from real_sources import recorded

    found = check(queue, recorded({**os.environ, **native}, "pyclesperanto"), most_rewrites=1)
    assert (found.untyped, found.broken) == ([], [])
    assert found.kernels == found.rewritten == found.built >= 20
