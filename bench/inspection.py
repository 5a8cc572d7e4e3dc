"""Times each inspection tool on the suite's kernels, with every cache off, and prints the slowest for each."""

import argparse
import math
import statistics
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from run import elapsed  # This comes first, since it switches the caches off.

# isort: split
import lapilli as lp
import suite
from lapilli._tools.warm_up import until_tuned
from peers import Lapilli, Launch


def view_times(peer: Lapilli, problem: suite.Problem, folder: Path) -> dict[str, float]:
    """Each time includes making the page. Those of the cell magics leave out what the plain launch takes."""
    launch: Launch = peer.launcher(problem, peer.arguments(problem))
    kernel = peer.last_kernel

    def run() -> None:
        launch()
        lp.synchronize()

    def under(tool: AbstractContextManager[Any]) -> Any:
        with tool:
            run()
        return tool

    run()
    until_tuned(lambda: [run() for _ in range(20)])
    plain, grid = elapsed(run), kernel._last_run.grid
    middle = tuple(size // 2 for size in grid.global_size[: grid.ndim])
    views: dict[str, Callable[[], Any]] = {
        "%types": kernel.types,
        "%passes": kernel.passes,
        "%ir": kernel.llvm_ir,
        "%spirv": kernel.spirv,
        "%asm": kernel.assembly,
        "%explore": kernel.explore,
        "%%trace": lambda: under(lp.trace_item(middle)),
        "%%profile --lines": lambda: under(lp.profile(lines=True)),
    }
    times = {
        name: elapsed(lambda view=view: view()._repr_mimebundle_()) - plain * name.startswith("%%")
        for name, view in views.items()
    }
    return times | {"%export": elapsed(lambda: kernel.export(folder / problem.name))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="parts of kernels' names, separated by |")
    parser.add_argument("--shrink", type=int, default=1, help="divides each side of a problem")
    options, peer = parser.parse_args(), Lapilli()
    with tempfile.TemporaryDirectory() as folder:
        # The first profile also measures the device's peaks.
        first = view_times(peer, suite.problem("saxpy", options.shrink), Path(folder, "first"))["%%profile --lines"]
        rows = {own.name: view_times(peer, own, Path(folder)) for own in suite.problems(options.shrink, options.only)}
    print(f"{lp.get_device().name}. The first profile took {first:.2f} s.\n")
    print("| View | Median, ms | Slowest, ms | On |\n|---|---|---|---|")
    for view in next(iter(rows.values())):
        times = sorted((own[view], name) for name, own in rows.items())
        median = statistics.median(time for time, _ in times)
        print(f"| `{view}` | {math.ceil(1e3 * median)} | {math.ceil(1e3 * times[-1][0])} | {times[-1][1]} |")


if __name__ == "__main__":
    main()
