"""Exported kernels, built by Cargo and run without Python."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import lapilli as lp
from support import define, lapilli

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", tempfile.gettempdir()), "lapilli-exports")
TABLE = np.arange(5, dtype=np.float32) ** 2


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.cargo("build")
        (name,) = (path.stem for path in folder.glob("*.spv"))
        subprocess.run(["spirv-val", "--target-env", "vulkan1.2", folder / f"{name}.spv"], check=True)
        self.description = json.loads((folder / f"{name}.json").read_text())

    def cargo(self, *words, check=True):
        environment = os.environ | {
            "CARGO_TARGET_DIR": str(TARGET),
            "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        }
        done = subprocess.run(
            ["cargo", "--quiet", *words], cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        assert "VUID" not in done.stdout + done.stderr, done.stdout + done.stderr
        return done

    def run(self, *arguments, check=True):
        """Gives the process, and the arrays as it left them."""
        paths = {
            place: self.folder / f"é {place}.npy" for place, own in enumerate(arguments) if isinstance(own, np.ndarray)
        }
        for place, path in paths.items():
            np.save(path, arguments[place])
            path.with_suffix(".out.npy").unlink(missing_ok=True)
        done = self.cargo(
            "run", "--", *(str(paths.get(place, own)) for place, own in enumerate(arguments)), check=check
        )
        return done, [np.load(out) for path in paths.values() if (out := path.with_suffix(".out.npy")).exists()]


@lp.device_func
def weighted(value, index):
    return value * TABLE[index]


@lp.kernel
def blend(item, a, index, scale, shift, out):
    i, j = item.get_id(0), item.get_id(1)
    if scale < 0:
        raise ArithmeticError(f'a scale of {scale} is "negative" \\ {{}}')
    out[i, j] = np.sqrt(weighted(a[i, j], index[j])) / scale + shift
    if i + j == 0 and shift:
        print("shift", shift)


def test_an_exported_kernel_runs_on_any_shapes_and_reports_faults(compiled, tmp_path):
    random = np.random.default_rng(0)

    def arguments(rows, columns, order="C"):
        a = np.asarray(random.random((rows, columns), np.float32), order=order)
        return a, random.integers(0, 5, columns, np.int16), np.float32(3), 0, np.zeros((rows, columns), np.float32)

    lp.call_kernel(blend, lp.Range(8, 16), *arguments(8, 16))
    project = Project(blend.export(tmp_path / "a folder"))
    assert [own["name"] for own in project.description["arguments"]] == ["a", "index", "scale", "shift", "out"]
    for shape, order in ((8, 16), "C"), ((37, 301), "F"), ((1, 1), "C"), ((0, 4), "C"), ((600_000, 1), "C"):
        given = arguments(*shape, order)
        _, (got,) = project.run(f"{shape[0]},{shape[1]}", *given)
        np.testing.assert_array_equal(got, np.sqrt(given[0] * TABLE[given[1]]) / 3)

    a, index, _, _, out = arguments(4, 4)
    assert project.run("4,4", a, index, 1, -7, out)[0].stdout == "shift -7\n"
    for bad, message in (
        (("4,5", a, index, 1, 0, out), "IndexError: `a[0, 4]` is out of bounds for shape (4, 4)"),
        (("1,4", a, np.int16([0, 0, 9, 0]), 1, 0, out), "return value * TABLE[index]\n"),
        (("1,1", a, index, -2.5, 0, out), 'ArithmeticError: a scale of -2.5 is "negative" \\ {}'),
        (("4,4", a.astype(float), index, 1, 0, out), "`a` has the dtype '<f8', and must have '<f4'"),
        (("4,4", a[0], index, 1, 0, out), "must have [any, any]"),
        (("4", a, index, 1, 0, out), "must have 2 numbers"),
        (("4,4", "Cargo.toml", index, 1, 0, out), "not an .npy file"),
        ((), "takes SIZE a index scale shift out"),
    ):
        done, written = project.run(*bad, check=False)
        assert (done.returncode, written) == (1, []) and message in done.stderr, done.stderr


def test_bfloat16_travels_as_two_bytes(tmp_path):
    @lp.kernel
    def scale(a, factor):
        a[lp.global_id(0)] *= factor

    a = np.array([1, 3e30], lp.bfloat16)
    scale.forall(2)(a.copy(), lp.bfloat16(3))
    _, (got,) = Project(scale.export(tmp_path / "scale")).run(2, a, 3)
    assert got.tobytes() == (a * 3).tobytes()


def test_groups_local_memory_records_and_many_arguments(tmp_path):
    record = np.dtype([("weight", np.float32), ("größe", np.uint8)])
    source = """
def add(a, b):
    return a + b

@lp.kernel
def grouped(points, scratch, combine, extra, totals):
    t = lp.local_id(0)
    scratch[t] = combine(points[lp.global_id(0)]["weight"], points[lp.global_id(0)]["größe"])
    lp.barrier()
    if lp.subgroup.any(t == 0) and t == 0:
        lp.atomic.add(totals, lp.group_id(0) % 2, scratch.sum() + sum(extra))
"""
    names, extra = define(source), tuple(range(20))
    points = np.array([(index, index % 7) for index in range(192)], record)
    names["grouped"][1, 1](points[:1], lp.LocalAccessor(1, np.float32), names["add"], extra, np.zeros(2, np.float32))
    project = Project(names["grouped"].export(tmp_path))
    assert project.description["spilled"]
    _, (got,) = project.run(4, 48, points, 48, *extra, np.zeros(2, np.float32))
    sums = (points["weight"] + points["größe"]).reshape(2, 2, 48).sum((0, 2)) + 2 * sum(extra)
    np.testing.assert_array_equal(got, sums)
    assert "more local memory" in project.run(4, 48, points, 2**30, *extra, got, check=False)[0].stderr
    project.cargo("clippy", "--", "--deny", "warnings", "--deny", "clippy::undocumented_unsafe_blocks")


def test_an_export_overwrites_only_its_own_files(tmp_path):
    kernel = lp.kernel(lambda x: x.fill(1))
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(FileExistsError, match=r"README\.md"):
        kernel.export(tmp_path, lp.Range(1), lp.zeros(1))
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]
    folder = kernel.export(tmp_path / "new", lp.Range(1), lp.zeros(1))
    (folder / "src/main.rs").write_text("mine")
    kernel.export(folder, lp.Range(1), lp.zeros(1))
    assert (folder / "src/main.rs").read_text() == "mine"


def test_the_magic(tmp_path):
    cells = '@kernel\ndef k(x):\n    x[0] = 1\n\n%export k.forall(1)(lp.zeros(1)) "a b"\n%export k\n'
    done = lapilli(stdin=cells, cwd=tmp_path)
    assert (tmp_path / "a b/k.spv").exists() and "UsageError" in done.stderr, done.stderr


def test_a_kernel_over_tiles_is_exported_with_its_group_size(tmp_path):
    @lp.kernel
    def gram(x, out, first):
        tile = lp.tiles.load(x, (lp.group_id(0), 0, first - lp.group_id(0)), (16, 16))
        lp.tiles.store(out, (lp.group_id(0), 0, 0), tile @ tile.T)

    x, out = np.arange(360, dtype=np.float16).reshape(2, 12, 15) % 5, np.zeros((2, 12, 12), np.float32)
    gram.tiles(2)(x, out, 1)
    project = Project(gram.export(tmp_path))
    np.testing.assert_array_equal(project.run(2, x, out * 0, 1)[1][0], out)
    assert "in group 1 of gram" in project.run(2, x, out, 0, check=False)[0].stderr
