"""Redefines and launches kernels, and prints how much memory grew. Takes the two counts as arguments."""

import gc
import linecache
import os
import sys
from pathlib import Path
from typing import Any

import lapilli as lp

SOURCE = "@lp.kernel\ndef step(x, order):\n    x[order[lp.global_id(0)]] += {}\n"


def mebibytes() -> tuple[float, float]:
    lp.synchronize()
    gc.collect()
    # The size of private data. The resident size also creeps up as pages that were reserved long ago are first touched.
    reserved = int(Path("/proc/self/statm").read_text().split()[5]) * os.sysconf("SC_PAGE_SIZE")
    return reserved / 2**20, sum(lp._native.memory_usage(lp.get_device().index)) / 2**20


def work(first: int, definitions: int, launches: int) -> None:
    module: dict[str, Any] = {"lp": lp}
    order = lp.arange(64)
    for version in range(first, first + definitions):
        source = SOURCE.format(version)
        linecache.cache["<cell>"] = (len(source), None, source.splitlines(keepends=True), "<cell>")
        exec(compile(source, "<cell>", "exec"), module)
        module["step"].forall(64)(lp.empty(64), order)
        lp.synchronize()
    for _ in range(launches):
        module["step"].forall(64)(lp.empty(64), order)


if __name__ == "__main__":
    definitions, launches = map(int, sys.argv[1:] or (1000, 100_000))
    work(0, 200, 10_000)
    before = mebibytes()
    work(200, definitions, launches)
    host, device = (now - then for now, then in zip(mebibytes(), before, strict=True))
    print(f"host {host:+.1f} MiB, device {device:+.1f} MiB")
