"""Each refusal as the user reads it. `UPDATE_EXPECT=1` writes today's messages into `refusals.txt`."""

import re
import traceback
from pathlib import Path

import numpy as np
import pytest

import lapilli as lp
from support import assert_snapshot, define, once, run_script

SNAPSHOTS = Path(__file__).with_name("refusals.txt")


def message(source):
    names = {"kernel": lp.kernel, "call_kernel": lp.call_kernel, "Range": lp.Range, "NdRange": lp.NdRange}
    with pytest.raises((TypeError, ValueError)) as caught:
        define(source, o=lp.zeros(4, int), **names)
    device = lp.get_device()
    text = re.sub(r'"<generated \d+>"', '"example.py"', f"{caught.type.__name__}: {caught.value}\n")
    return text.replace(device.name, "DEVICE").replace(f"has {device.local_memory_bytes}", "has LIMIT")


def test_messages():
    sources = [case.partition("---\n")[0] for case in SNAPSHOTS.read_text().split("===\n")]
    today = "===\n".join(f"{source}---\n{message(source)}" for source in sources)
    assert_snapshot(SNAPSHOTS, today)


@pytest.mark.parametrize("place", [np.asarray, lp.asarray])
def test_a_compile_error_has_none_of_our_frames(place):
    with pytest.raises(lp.CompileError) as caught:
        lp.kernel(lambda x: x.shap).forall(1)(place([1]))
    assert [frame.filename for frame in traceback.extract_tb(caught.tb)] == [__file__]


@pytest.mark.parametrize(
    ("source", "refusal"),
    [
        ("def function(x):\n    x[0] = 1  # " + "-" * 2**20, "bytes of source"),
        (
            "def f0(x): return x[0]\n"
            + "".join(f"def f{n + 1}(x): return f{n}(x)\n" for n in range(120))
            + "def function(x): f120(x)",
            "nested more than 100",
        ),
        (
            "def f0(x): x[0] += 1\n"
            + "".join(f"def f{n + 1}(x): f{n}(x), f{n}(x)\n" for n in range(40))
            + "def function(x): f40(x)",
            "grows past",
        ),
        ("def function(x):\n    t = (1, 2) * 10**12", "grows past"),
        (
            "def f0(x): x[0] += 1\n"
            + "".join(f"def f{n + 1}(x):\n    for _ in x: f{n}(x)\n" for n in range(30))
            + "def function(x): f30(x)",
            "loops are nested",
        ),
        (
            "def function(x):\n    a, b = np.ones(5000), np.ones(5000)\n    x[0] = a[x[0]] + b[x[0]]",
            "private arrays take",
        ),
        ("def function(x):\n    x[0] = lp.shared.array(2**20, np.int8)[0]", "limit for shared memory"),
    ],
    ids=["source", "calls", "inlining", "tuple", "loops", "private", "shared"],
)
def test_input_past_a_limit_is_refused(source, refusal):
    with pytest.raises(lp.CompileError, match=refusal):
        once(define(source)["function"], np.zeros(1, int))


def test_a_feature_that_the_device_lacks_is_refused_at_its_line(tmp_path):
    source = """
        def show(function, *args):
            try:
                lp.kernel(function).forall(1)(*args)
                print(args[0])
            except lp.CompileError as error:
                print(str(error).split(",")[0], str(error).splitlines()[2].strip(), sep=" | ")

        def scale(x, factor):
            x[0] = x[0] * (factor / 3) + 0.5

        def average(x):
            x[0] = lp.global_id(0) / 3

        show(scale, np.ones(1, np.float32), 6.0)
        show(average, np.ones(1, np.float32))
        show(scale, np.ones(1, np.uint8), 1)
        show(lambda x: print(lp.atomic.add(x, 0, 1)), np.ones(1, np.int64))
        show(lambda x: print(lp.subgroup.sum(x[0])), np.ones(1, np.float32))
    """
    result = run_script(tmp_path, source, LAPILLI_DISABLE="float64,8_bit_storage,global_atomics_64,subgroups")
    lines = result.stdout.splitlines()
    assert lines[:2] == ["[2.5]", "this needs float64 | x[0] = lp.global_id(0) / 3"], result.stderr
    assert [line.split(" | ")[0] for line in lines[2:]] == [
        f"this needs {what}" for what in ("8-bit storage", "64-bit atomics", "subgroup operations")
    ]


def test_a_bug_of_ours_leaves_a_file_for_the_report():
    error = lp._jit.reports.internal_error("a panic", "the IR")
    report = Path(str(error).split()[-1])
    assert "bug in Lapilli" in str(error) and "the IR" in report.read_text()
    report.unlink()
