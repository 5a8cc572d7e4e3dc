"""Times what must grow no faster than its input: compiling long kernels, and checking captured values at a launch."""

import linecache
import os
import statistics
import tempfile
import time
from typing import Any

os.environ |= {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
cache_folder = tempfile.TemporaryDirectory()
os.environ["LAPILLI_CACHE_DIR"] = cache_folder.name

import lapilli as lp


def kernel_of(body: str, **names: Any) -> lp.Kernel:
    source, filename = f"def kernel(x):\n    {body}\n", f"<kernel {hash(body)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), names)
    return lp.kernel(names["kernel"])


def first_launch(body: str) -> float:
    kernel, x, start = kernel_of(body), lp.ones(2, lp.float32), time.perf_counter()
    kernel.forall(1)(x)
    lp.synchronize()
    return time.perf_counter() - start


def terms(count: int) -> str:
    return "x[0] = " + " + ".join(f"x[1] * {n}.5" for n in range(count))


def arms(count: int) -> str:
    return "\n    el".join(f"if x[1] == {n}: x[0] = x[0] * {n}.5" for n in range(count))


def empty_launch(captured: int) -> float:
    """A launch of no work-items does all but reach the queue."""
    names = {f"c{n}": n + 0.5 for n in range(captured)}
    launch, x = kernel_of(f"x[0] = {' + '.join(['1', *names])}", **names).forall(0), lp.ones(2, lp.float32)

    def batch() -> float:
        start = time.perf_counter()
        for _ in range(10_000):
            launch(x)
        return (time.perf_counter() - start) / 10_000

    return statistics.median(batch() for _ in range(9))


if __name__ == "__main__":
    first_launch("x[0] = 1")
    print(f"{lp.get_device().name}\n\n| Kernel | Short, ms | Ten times as long, ms | Ratio |\n|---|---|---|---|")
    for name, make, count in (("terms of a sum", terms, 200), ("`elif` arms", arms, 20)):
        short, long = first_launch(make(count)), first_launch(make(10 * count))
        print(f"| {count} {name} | {1e3 * short:.0f} | {1e3 * long:.0f} | {long / short:.1f} |")
    print(f"\nTen captured values add {1e6 * (empty_launch(10) - empty_launch(0)):.2f} µs to a launch.")
