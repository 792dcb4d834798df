"""Finds the kernels, migrations and shared C, which a wheel holds inside the package and a checkout beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parents[1]

KERNELS = _ROOT / "kernels"
MIGRATIONS = _ROOT / "db" / "migrations"
LAYER = _ROOT / "tuner" / "layer"  # a wheel has only the files that the exported header embeds
