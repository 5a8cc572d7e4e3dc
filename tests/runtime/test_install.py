"""The wheel on its own, away from the checkout."""

import os
import re
import subprocess
import sys
import venv
import zipfile
from pathlib import Path


def test_the_wheel_runs_the_tour_in_a_clean_environment_with_no_llvm(tmp_path):
    """It is the wheel that `install.sh` built, unless `LAPILLI_WHEELS` names another folder."""
    (wheel,) = Path(os.environ.get("LAPILLI_WHEELS") or Path(sys.prefix, "wheel")).glob("lapilli-*.whl")
    audit = subprocess.run(
        [sys.executable, "-m", "auditwheel", "show", wheel], capture_output=True, text=True, check=True
    )
    (tag,) = re.findall(r"manylinux_2_\d+_x86_64", wheel.name)
    assert f'platform tag: "{tag}"' in " ".join(audit.stdout.split())
    assert {"lapilli/py.typed", "lapilli/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    venv.create(tmp_path / "clean")
    python = tmp_path / "clean" / "bin" / "python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", wheel, "matplotlib"],
        check=True,
    )
    (package,) = tmp_path.glob("clean/lib/*/site-packages/lapilli")
    linked = subprocess.run(["ldd", package / "_native.abi3.so"], capture_output=True, text=True, check=True).stdout
    assert not re.search(r"LLVM|libffi\.so|libzstd\.so|not found", linked)
    dynamic = subprocess.run(["readelf", "-d", package / "_native.abi3.so"], capture_output=True, text=True, check=True)
    assert "path: [/" not in dynamic.stdout
    command, environment = [python.with_name("lapilli"), "run", package / "tour.ipynb"], os.environ | {"PYTHONPATH": ""}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "row 1 had length 13.00" in result.stdout, result.stderr


def test_everything_public_has_a_docstring():
    import lapilli as lp

    own = [getattr(lp, name) for name in lp.__all__]
    assert [value for value in own if callable(value) and not value.__doc__] == []
