"""The wheel, built from the sdist, works away from the checkout."""

import json
import zipfile
from pathlib import Path

from commands import lwstune, python
from lwstune.capture import layer


def test_the_wheel_tunes_with_its_own_kernels_migrations_and_layer(tmp_path):
    python("-m", "build", "--no-isolation", "--outdir", tmp_path, Path(__file__).parents[1])
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"lwstune"}
    away = {"cwd": tmp_path, "env": {"PYTHONPATH": str(tmp_path / "site"), "LWSTUNE_DB": "wheel.db"}}
    found = python("-c", "from lwstune.resources import KERNELS; print(KERNELS)", **away).stdout
    assert Path(found.strip()).is_relative_to(tmp_path / "site")
    found = python("-c", "from lwstune.capture import layer; print(layer.library())", **away).stdout
    assert Path(found.strip()).is_relative_to(tmp_path / "site") == (layer.library() is not None)
    lwstune("tune", "copy_f32_64_64", "--trials", 2, **away)
    lwstune("export", "--format", "header", "-o", "tuned.h", **away)
    assert "int lwstune_holds(" in (tmp_path / "tuned.h").read_text()
    lwstune("report", "-o", "report.html", **away)
    assert [row["config_id"] for row in json.loads(lwstune("show", "--json", **away).stdout)] == ["copy_f32_64_64"]


def test_without_a_compiler_the_wheel_is_pure_python(tmp_path):
    arguments = ["--no-isolation", "--wheel", "--outdir", tmp_path, Path(__file__).parents[1]]
    done = python("-m", "build", *arguments, env={"CC": "no-such-compiler"})
    assert "without its OpenCL layer" in done.stdout + done.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*-py3-none-any.whl"))) as wheel:
        assert [name for name in wheel.namelist() if name.endswith(".so")] == []
        assert "lwstune/capture/layer.py" in wheel.namelist()
