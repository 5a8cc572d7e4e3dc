"""The magics that show a kernel's stages and the session's state."""

import math
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lapilli as lp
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
MAGICS = ["types", "passes", "ir", "spirv", "explore", "cache", "buffers", "device", "devices"]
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
    for shown in (launched.types(), launched.llvm_ir(), launched.spirv(), launched.explore()):
        page.set_content(html_of(shown))
        assert page.locator("img, script").count() == 0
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


def test_an_option_that_a_magic_lacks_is_refused():
    done = lapilli(stdin="%types --diff k\n%spirv --raw k\n")
    assert "`%types` has no `--diff`" in done.stderr and "`%spirv` has no `--raw`" in done.stderr
