"""The magics that show a kernel's stages and the session's state."""

import math
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import lapilli as lp
from lapilli import _native
from support import assert_snapshot, define, lapilli

SESSION = """
import math
TILE = 4

@device_func
def scale(x):
    return x * TILE + 0.5

@kernel
def smooth(item, x, index, out):
    i = item.get_id(0)
    total = 0.0
    for k in range(TILE):
        total += scale(x[index[i], k])
    out[i] = total * math.sqrt(2.0 * i) + x[i, 0]

@kernel
def double(item, x):
    i = item.get_id(0)
    x[i] = x[i] * 2

x, index, out = lp.ones((64, 8), np.float32), lp.arange(64), lp.zeros(64, np.float32)
row = x[0]
"""
SHOWN = """
%ir smooth
%ir scale
call_kernel(smooth, Range(64), x, index, out)
%types smooth
%ir scale(np.float32(1))
call_kernel(double, Range(64), out)
%types double
%ir double
%ir --raw double
%spirv double
%explore double
%ir --diff double

@kernel
def double(item, x):
    i = item.get_id(0)
    x[i] = x[i] * 3

%ir --diff double(out)
%spirv --diff double(Range(64), out)
%ir 1 +
%ir x
%cache sideways
%buffers
"""
MAGICS = ["types", "passes", "ir", "spirv", "asm", "export", "explore", "cache", "buffers", "device", "devices"]
# The code depends on what a driver gets right, so the snapshot is of one that is taken to get nothing right.
PLAINEST = {
    "LAPILLI_DISABLE": "long_loops,exact_identities,fused_fma_float32,memory_model",
    "LAPILLI_DEVICE": "llvmpipe",
}


def test_the_outputs_are_as_in_the_snapshot():
    cells = re.sub(r"^(%.*)$", r"print('>>> \1')\n\1", SHOWN, flags=re.MULTILINE)
    done = lapilli(stdin=SESSION + "import sys; sys.stderr = sys.stdout\n" + cells, **PLAINEST)
    shown = re.sub(r"llvmpipe \(.*?\)|[\d.]+ \w+ is pooled|ID = .*", "...", done.stdout)
    assert_snapshot(Path(__file__).with_name("inspection.txt"), re.sub(r"device {2,}", "device  ", shown))


def test_each_magic_has_help_and_a_pipe_gets_no_colour():
    done = lapilli(stdin="".join(f"%{name} --help\n" for name in MAGICS) + "%%profile --help\npass\n\n")
    assert re.findall(r"^%+(\w+)", done.stdout, re.MULTILINE) == [*MAGICS, "profile"], done.stderr
    assert "\x1b" not in done.stdout


def test_saved_spirv_is_valid_also_after_a_cache_hit(tmp_path):
    cells = SESSION + 'call_kernel(smooth, Range(64), x, index, out)\n%spirv -o "a b.spv" smooth\n%ir smooth -o k.ll\n'
    for compiled in (1, 0):
        done = lapilli(
            stdin=cells + "lp.compile_stats().compiled\n", cwd=tmp_path, LAPILLI_CACHE_DIR=str(tmp_path / "cache")
        )
        assert done.stdout.endswith(f"\n{compiled}\n"), done.stderr
        subprocess.run(["spirv-val", "--target-env", "vulkan1.2", tmp_path / "a b.spv"], check=True)
        assert "; scale, line 3: return x * TILE + 0.5" in (tmp_path / "k.ll").read_text()
        (tmp_path / "a b.spv").unlink()


def test_timing_magics_measure_finished_work():
    cells = """
@kernel
def spin(x):
    for _ in range(20_000):
        x[lp.global_id(0)] = x[lp.global_id(0)] * 3 % 1001 + 1

x = lp.ones(4096, np.int32)
spin.forall(4096)(x)
with lp.profile() as times:
    spin.forall(4096)(x)

timed = %timeit -q -o -n 1 -r 1 spin.forall(4096)(x)
with lp.profile() as during:
    timed = %timeit -q -o -n 1 -r 1 spin.forall(4096)(x)

timed.best >= during.events[-1][1] > 0
"""
    done = lapilli(stdin=cells)
    assert done.stdout == "True\n", done.stderr


def test_a_profile_lists_launches_and_copies_and_compares_definitions():
    x = lp.ones(1024, np.float32)
    for factor in (5, 7):
        kernel = define(f"@lp.kernel\ndef profiled(x):\n    x[lp.global_id(0)] *= {factor}")["profiled"]
        with lp.profile() as times:
            kernel.forall(1024)(x)
            kernel.forall(1024)(x)
            x.asnumpy()
        assert [what for what, _ in times.events] == ["profiled.forall(1024)"] * 2 + ["download of 4.0 KiB"]
        assert all(0 < seconds < 10 for _, seconds in times.events) and times.compile_seconds > 0
        assert bool(re.search(r"[+-]\d+% from", str(times))) == (factor == 7)


def marked_up(x):
    i = lp.global_id(0)  # <img src=x onerror=alert(1)> & </pre>
    x[i] = math.floor(x[i])
    x[i] *= 3
    assert x[i] < 100, "</style><script>alert(1)</script>"


@pytest.fixture
def launched():
    kernel = lp.kernel(marked_up)
    kernel.forall(3)(lp.ones(3, np.float32))
    return kernel


def html_of(shown):
    return shown._repr_mimebundle_()["text/html"]


def test_source_text_stays_text_in_a_page(launched, page):
    x = lp.ones(3, np.float32)
    with lp.trace_item(0) as trace:
        launched.forall(3)(x)
    with lp.profile(lines=True) as profile:
        launched.forall(3)(x * 0)
    for shown in launched.types(), launched.llvm_ir(), launched.spirv(), launched.explore(), trace, profile:
        page.set_content(html_of(shown))
        assert page.locator("img:not([src^='data:']), script").count() == 0
        assert "<script>alert(1)</script>" in page.inner_text("body")


@pytest.mark.parametrize("theme", ["color:#111;background:#fff", "color:#eee;background:#111"])
def test_pointing_at_a_line_lights_its_counterparts(launched, page, theme):
    page.set_content(f'<body style="{theme}">{html_of(launched.explore())}</body>')

    def lit():
        script = "rows => rows.filter(row => getComputedStyle(row).backgroundColor.includes('255, 196')).map(row => row.innerText)"
        return "\n".join(page.eval_on_selector_all(".lapilli-explore div[class]", script))

    assert not lit()
    for pointed in ("x[i] *= 3", "fmul", "OpFMul"):
        page.locator(".lapilli-explore div[class]", has_text=pointed).first.hover()
        assert all(text in lit() for text in ("x[i] *= 3", "fmul", "OpFMul")) and "floor" not in lit().lower()


def test_a_mistake_in_a_magics_arguments_takes_one_line():
    mistakes = {
        "%types --diff double": "`%types` has no `--diff`",
        "%spirv --raw double": "`%spirv` has no `--raw`",
        "%ir -d double": "`%ir` has no `-d`",
        "%ir doubel": "Did you mean `double`?",
        "%ir double(Range(4), x.nothing)": "AttributeError",
        "%ir double(Range(4), x=out)": "by position",
        "%ir double(Range(-4), out)": "must be from 0",
        "%ir double(out) -o no/such/folder": "No such file",
        "%passes double(out) simplfy": "These did: typing,",
        "%device nonsense": "nonsense",
        "%buffers all": "has no `all`",
        "%%profile --line\npass\n": "has no `--line`",
        "%%check nan\npass\n": "has no `nan`",
        "%%trace -1\npass\n": "cannot be -1",
    }
    done = lapilli(stdin=SESSION + "".join(f"{cell}\n" for cell in mistakes))
    lines = done.stderr.splitlines()
    assert len(lines) == len(mistakes), done.stderr
    assert all(
        line.startswith("UsageError: ") and part in line for line, part in zip(lines, mistakes.values(), strict=True)
    )


@pytest.mark.parametrize("magic", ["check", "profile", "simulate", "trace 0"])
def test_blank_lines_around_a_cell_magic_shift_no_line(notebook, magic):
    error = notebook.run(f"%%{magic}\n\n  \n1 / 0")[2]["error"]
    assert re.search(r"In\[\d+\], line 4", re.sub(r"\x1b\[[\d;]*m", "", "".join(error["traceback"])))


def test_saved_listings_assemble(compiled, tmp_path):
    @lp.device_func(inline_threshold=0)
    def größe(main):
        return main * 1e-42 - 0.1

    @lp.kernel
    def varied(x, small, true):
        u32, glsl = lp.shared.array(8, np.float64), x[lp.global_id(0)]
        for loop in range(small[0]):
            u32[loop] = größe(glsl) if glsl > -math.inf else math.nan
            lp.barrier()
        small[1] = lp.subgroup.sum(true) - 2**40
        x[0] = np.sin(u32[1]) + np.floor(glsl) * -0.0

    args = varied[1, 8], (lp.ones(8, np.float32), lp.ones(2, np.int16), 1)
    args[0](*args[1])
    llvm_as = Path(os.environ.get("LLVM_SYS_221_PREFIX", "/usr/lib/llvm-22"), "bin/llvm-as")
    for shown in varied.llvm_ir(), varied.llvm_ir(raw=True):
        subprocess.run([llvm_as, "-o", os.devnull], input=str(shown), text=True, check=True)
    target, saved = ["--target-env", "vulkan1.2"], tmp_path / "k.spv"
    subprocess.run(["spirv-as", *target, "-o", saved, "-"], input=str(varied.spirv()), text=True, check=True)
    subprocess.run(["spirv-val", *target, saved], check=True)
    (tmp_path / "ran.spv").write_bytes(varied._last_run.spirv_binary())
    again, ran = (
        subprocess.run(
            ["spirv-dis", "--no-header", "--raw-id", path], capture_output=True, text=True, check=True
        ).stdout
        for path in (saved, tmp_path / "ran.spv")
    )
    assert re.sub(r" *%\d+", "", again) == re.sub(r" *%\d+", "", ran)
    folded = repr(varied.spirv())
    assert "OpCapability" not in folded and "from the library" in folded and "%glsl" in folded and "%f32" in folded


def test_a_diff_ignores_renumbering_and_nothing_else():
    def changed(old, new):
        return [row for row in _native.diff("\n".join(old), "\n".join(new)) if row[0] in "+-"]

    old = ["%0 = load %a", "%1 = load %b", "%2 = fsub %0, %1", "store %2"]
    assert changed(old, ["%0 = id", "%1 = load %a", "%2 = load %b", "%3 = fsub %1, %2", "store %3"]) == ["+%0 = id"]
    assert changed(old, [*old[:2], "%2 = fsub %1, %0", old[3]]) == ["-%2 = fsub %0, %1", "+%2 = fsub %1, %0"]
    assert changed(old, [*old[:3], "store %1"]) == ["-store %2", "+store %1"]


@pytest.mark.parametrize("stage", ["llvm_ir", "spirv"])
def test_a_diff_shows_an_edit_to_a_helper(compiled, stage):
    helper = "def helper(a, b):\n    return {}"
    names = define(helper.format("a - b") + "\n@lp.kernel\ndef subtracts(x):\n    x[2] = helper(x[0], x[1])")
    kernel, x = names["subtracts"], lp.ones(3, np.float32)
    kernel.forall(1)(x)
    names["helper"] = define(helper.format("b - a"))["helper"]
    assert "would compile anew" in getattr(kernel, stage)()
    before_launching = getattr(kernel, stage)(x, diff=True)
    kernel.forall(1)(x)
    for shown in before_launching, getattr(kernel, stage)(diff=True):
        assert re.search(r"^\+.*fsub", str(shown), re.MULTILINE | re.IGNORECASE), shown


def test_passes_have_times_diffs_and_reasons(compiled):
    @lp.kernel
    def stubborn(x, index, total):
        i, kept = lp.global_id(0), np.zeros(300, np.float32)
        for k in range(x.size):
            kept[index[k]] += x[k]
        if lp.atomic.add(total, 0, 1) < 0:
            print(kept[i])

    stubborn.forall(8)(lp.ones(8, np.float32), lp.arange(8), lp.zeros(1, np.int32))
    overview = repr(stubborn.passes())
    for name in "eliminate-checks", "sroa", "emit-code" if compiled.kind == "CPU" else "write-spirv":
        assert re.search(rf"^{name} +\d+\.\d\d +[+\d]", overview, re.MULTILINE), name
    reasons = {
        "np.zeros": "it takes more than 512 bytes",
        "for k": "its length is not a constant",
        "kept[index": "depends on a value read from memory",
        "if lp.atomic": "its old value is used",
    } | ({} if compiled.kind == "CPU" else {"print": "this line prints"})
    for line, reason in reasons.items():
        assert re.search(rf"line \d+: .*{re.escape(line)}.*\n(  .*\n)*  .*{reason}", overview), overview
    assert re.search(r"^-.*check\.IndexError", str(stubborn.passes("eliminate-checks")), re.MULTILINE)


def test_machine_code(compiled, launched):
    shown = launched.assembly()
    assert re.search(r"\bv?mul[ps]s|fmul", str(shown)) if compiled.kind == "CPU" else re.match("; ", str(shown))


def test_exploring_scrolls_to_a_barriers_counterparts_and_fits_a_narrow_window(compiled, page):
    @lp.kernel
    def long(x):
        s, t = lp.shared.array(8, np.float32), lp.local_id(0)
        for k in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12):
            x[t] = x[t] * k + x[t + k]
        s[t] = x[t]
        lp.barrier()
        x[t] = s[7 - t]

    long[1, 8](lp.ones(32, np.float32))
    page.set_content(html_of(long.explore()))
    counterparts = [
        page.locator(".lapilli-explore div[class]", has_text=text).first
        for text in ("@lapilli.barrier", "OpControlBarrier")
    ]
    expect(counterparts[1]).not_to_be_in_viewport()
    page.get_by_text("lp.barrier()").hover()
    for row in counterparts:
        expect(row).to_be_in_viewport()
        assert "255, 196" in row.evaluate("row => getComputedStyle(row).backgroundColor")
    page.set_viewport_size({"width": 500, "height": 900})
    assert all(400 < pane.bounding_box()["width"] <= 500 for pane in page.locator("b + div").all())
