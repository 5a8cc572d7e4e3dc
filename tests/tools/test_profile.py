"""The profiler's counts, on kernels whose answers can be worked out on paper. A subgroup has 32 lanes in all of them."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import lapilli as lp
from support import define

ITEMS = 1024


def profiled(body, *args, launch=lambda kernel: kernel[ITEMS // 256, 256], **options):
    """The profile of a kernel over `a` and `b`, and the costs of its last line."""
    lines = [
        "i, t = lp.global_id(0), lp.local_id(0)" if "[t" in body or " t" in body else "i = lp.global_id(0)",
        *body.split("\n"),
    ]
    kernel = lp.kernel(**options)(define("def kernel(a, b):\n    " + "\n    ".join(lines))["kernel"])
    with lp.profile(lines=True) as profile:
        launch(kernel)(*(args or (lp.ones(32 * ITEMS, np.float32), lp.zeros(32 * ITEMS, np.float32))))
    return profile, profile.lines[-1] if profile.lines else None


def kinds(line):
    return [finding.partition(":")[0] for finding in line.findings]


@pytest.mark.parametrize(
    ("index", "dtype", "sectors", "least", "found"),
    [
        ("i", np.float32, 4, 4, []),
        ("i + 1", np.float32, 5, 4, []),
        ("i ^ 1", np.float32, 4, 4, []),
        ("7", np.float32, 1, 1, []),
        ("2 * i", np.float32, 8, 4, []),
        ("8 * i", np.float32, 32, 4, ["Uncoalesced"]),
        ("4 * i", np.int64, 32, 8, ["Uncoalesced"]),
        ("i", np.uint8, 1, 1, []),
        ("32 * i", np.uint8, 32, 1, ["Uncoalesced"]),
    ],
)
def test_sectors(compiled, index, dtype, sectors, least, found):
    profile, _ = profiled(f"value = a[{index}]\nb[i] = value", lp.ones(32 * ITEMS, dtype), lp.zeros(ITEMS, dtype))
    read = profile.lines[-2]
    assert (read.coalescing, read.bytes) == (pytest.approx(least / sectors), ITEMS * np.dtype(dtype).itemsize)
    assert kinds(read) == found


@pytest.mark.parametrize(
    ("index", "dtype", "conflicts"),
    [
        ("t", "float32", 1),
        ("0", "float32", 1),
        ("2 * t", "float32", 2),
        ("32 * (t % 32)", "float32", 32),
        ("33 * (t % 32)", "float32", 1),
        ("32 * (t % 4)", "float32", 4),
        ("t", "int64", 1),
        ("16 * (t % 32)", "int64", 16),
    ],
)
def test_bank_conflicts(compiled, index, dtype, conflicts):
    _, line = profiled(f"s = lp.shared.array(2048, np.{dtype})\ns[t] = 1\nlp.barrier()\nb[i] = s[{index}]")
    assert line.bank_conflicts == conflicts and kinds(line) == ["Bank conflicts"] * (conflicts > 1)


@pytest.mark.parametrize(
    ("head", "idle"),
    [("if i % 2 == 0", 1 / 2), ("if i % 32 == 0", 31 / 32), ("if i < 512", 0), ("for _ in range(i % 4)", 1 / 2)],
)
def test_idle_lanes(compiled, head, idle):
    _, line = profiled(f"{head}:\n    b[i] += a[i]")
    assert line.idle == pytest.approx(idle) and kinds(line) == ["Idle lanes"] * (idle > 0)


def test_operations_float64_and_checks(compiled):
    profile, line = profiled("x = a[i]\nfor k in range(10):\n    x = x * x + np.sin(x)\nb[i] = x")
    assert [own.operations for own in profile.lines if own.operations] == [30 * ITEMS]
    assert not any(own.float64_operations or own.checks for own in profile.lines)
    _, line = profiled("b[i] = a[i] * np.float64(0.1) + i")
    assert (line.operations, line.float64_operations, kinds(line)) == (2 * ITEMS, 2 * ITEMS, ["float64"])
    _, line = profiled("b[a[i]] = 1", lp.arange(ITEMS), lp.zeros(ITEMS, np.int32))
    assert (line.checks, kinds(line)) == (ITEMS, ["A check remains"])


def test_atomics_and_barriers(compiled):
    _, line = profiled("lp.atomic.add(b, i // 8, a[i])")
    assert "8 lanes take turns at one element of `b`" in line.findings[0]
    _, line = profiled("b[i] = 1\nfor _ in range(6):\n    lp.barrier()")
    assert line.barriers == 6 * ITEMS and "waits at 6 for its 1 " in line.findings[0]


def test_a_large_launch_is_scaled_from_a_sample_and_an_element_counts_once(compiled):
    a, b = lp.ones(2**21 + 2, np.float32), lp.zeros(2**21, np.float32)
    profile, line = profiled("b[i] += a[i] + a[i + 1] + a[i + 2]", a, b, launch=lambda kernel: kernel.forall(b.size))
    (activity,) = profile.activities
    assert (line.bytes, activity.bytes, activity.operations) == (5 * b.nbytes, a.nbytes + 2 * b.nbytes, 3 * b.size)
    assert "counts from 2048 of its 8192 groups" in profile and re.search(r"\d+% of memory", str(profile))
    assert activity.share_of_peak > 0
    assert (b == 3).all(), "the sampled run must leave no trace"


def test_the_sampled_run_neither_prints_nor_faults_nor_is_timed(compiled, capsys):
    profile, _ = profiled("if i == 5:\n    print('once')")
    lp.synchronize()
    assert capsys.readouterr().out == "once\n" and [what for what, _ in profile.events if "kernel" in what] == [
        "kernel[4, 256]"
    ]
    assert not [what for what, _ in profile.events if "download" in what]
    with pytest.raises(IndexError) as raised:
        profiled("b[40 * i] = 1")
    assert not hasattr(raised.value, "__notes__")


def test_a_group_that_waits_for_one_outside_the_sample_is_stopped(cpu):
    body = "if lp.local_id(0) == 0:\n    g = lp.group_id(0)\n    while g and lp.atomic.add(a, g - 1, 0) == 0:\n        pass\n    lp.atomic.add(a, g, 1)"
    profile, _ = profiled(body, flags := lp.zeros(8, np.int32), flags, launch=lambda kernel: kernel[8, 32])
    assert "only the ratios hold" in profile and profile.activities[0].bytes is None and (flags == 1).all()


def test_an_unchecked_kernel_is_timed_but_not_sampled(compiled):
    profile, _ = profiled("b[i] = a[i]", boundscheck=False)
    assert "has no counts" in profile and profile.activities[-1].seconds > 0 and not profile.lines


def test_the_plot_is_an_image_with_each_launch():
    profile, _ = profiled("b[i] = a[i] * 2")
    (source,) = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', profile._repr_mimebundle_()["text/html"])
    texts = [element.text for element in ElementTree.fromstring(base64.b64decode(source)) if element.text]
    assert "kernel" in texts and any(text.startswith("float32, ") for text in texts)


def test_an_edit_to_a_helper_or_a_value_is_compared_and_other_types_are_not():
    names = define("def helper(x):\n    return x * SCALE\n@lp.kernel\ndef edited(x):\n    x[0] = helper(x[0])", SCALE=2)

    def is_compared(dtype=np.float32):
        with lp.profile() as profile:
            names["edited"].forall(1)(np.ones(1, dtype))
        return bool(re.search(r"[+-]\d+% from", str(profile)))

    assert not is_compared() and not is_compared() and not is_compared(np.int32)
    names["helper"] = define("def helper(x):\n    return x + 1")["helper"]
    assert is_compared()
