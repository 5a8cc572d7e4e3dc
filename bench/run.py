"""Times the suite, launches, edits and copies beside every peer, and prints the tables of `docs/performance.md`."""

import argparse
import math
import os
import random
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

# An edit must not be answered from a cache of an earlier run.
os.environ |= {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true", "CUDA_CACHE_DISABLE": "1"}
cache_folder = tempfile.TemporaryDirectory()
os.environ["LAPILLI_CACHE_DIR"] = cache_folder.name

import problems
from peers import SOURCE, CudaC, Lapilli, Launch, NumbaCuda, NumbaVulkan, Peer
from problems import Problem

SECONDS_PER_ROUND = 0.02
ROUNDS = 5
EDITED = "saxpy|naive product|tiled product|tree reduction|sparse|Mandelbrot|n-body|float32"

Times = dict[str, float]


def elapsed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def per_launch(peer: Peer, launch: Launch, count: int) -> float:
    def queue() -> None:
        for _ in range(count):
            launch()
        peer.synchronize()

    return elapsed(queue) / count


def checked(peer: Peer, problem: Problem, launch: Launch, args: list[Any]) -> None:
    launch()
    if not problem.is_right(peer.to_host(args[problem.output])):
        raise ArithmeticError("its result is wrong")


def in_turns(peers: list[Peer], measure: Callable[[Peer], float]) -> Times:
    """The median of rounds in which the peers take turns, so that the machine's state is the same for all."""
    rounds = [{peer.name: measure(peer) for peer in peers} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}


def kernel_times(peers: list[Peer], problem: Problem) -> Times:
    runs = {}
    for peer in peers:
        args = peer.arguments(problem)
        try:
            checked(peer, problem, launch := peer.launcher(problem, args), args)
        except Exception as error:
            if isinstance(peer, Lapilli | CudaC):
                raise
            print(f"<!-- {peer.name} fails {problem.name}: {str(error).strip().splitlines()[0][:200]} -->")
            continue
        runs[peer] = (launch, max(3, round(SECONDS_PER_ROUND / per_launch(peer, launch, 3))))
    return in_turns(list(runs), lambda peer: per_launch(peer, *runs[peer]))


def edit_times(peers: list[Peer], problem: Problem) -> Times:
    """From the first launch of a changed kernel to its end. The change scales its last store by a new constant."""
    head, name, rest = SOURCE.partition(f"def {problem.kernel}(")
    body, gap, tail = rest.partition("\n\n\n")
    times = {}
    for peer in peers:
        args, samples = peer.arguments(problem), []
        for _ in range(ROUNDS + 1):
            edited = f"{head}{name}{body.rstrip()} * f32({random.uniform(1, 2)}){gap}{tail}"
            samples.append(per_launch(peer, peer.launcher(problem, args, edited), 1))
        times[peer.name] = statistics.median(samples[1:])
    return times


def launch_times(peers: list[Peer]) -> tuple[Times, Times]:
    problem = problems.saxpy("", 256)
    runs = {peer: peer.launcher(problem, peer.arguments(problem)) for peer in peers}
    queued = in_turns(peers, lambda peer: per_launch(peer, runs[peer], 2000))
    waited = in_turns(peers, lambda peer: statistics.median(per_launch(peer, runs[peer], 1) for _ in range(1000)))
    return queued, waited


def copy_times(peers: list[Peer], elements: int) -> tuple[Times, Times]:
    host, up, down = problems.uniform(elements), {}, {}
    for peer in peers:
        array = peer.to_device(host)
        up[peer.name] = statistics.median(
            elapsed(lambda peer=peer: (peer.to_device(host), peer.synchronize())) for _ in range(7)
        )
        down[peer.name] = statistics.median(
            elapsed(lambda peer=peer, array=array: peer.to_host(array)) for _ in range(7)
        )
    return up, down


def peaks(peer: Lapilli, shrink: int) -> tuple[float, float]:
    """Bytes a second of a plain copy, and operations a second of independent multiply-adds."""
    lp, turns = peer.lp, 4096 // shrink

    @lp.kernel
    def copy(out: Any, x: Any) -> None:
        out[lp.global_id(0)] = x[lp.global_id(0)]

    @lp.kernel
    def spin(x: Any) -> None:
        a = b = c = d = v = x[lp.global_id(0)]
        for _ in range(turns):
            for _ in (0, 1, 2, 3):
                a, b, c, d = a * v + 1, b * v + 2, c * v + 3, d * v + 4
        x[lp.global_id(0)] = (a + b + c + d) * 0

    x, out, items = (
        lp.zeros(2**28 // shrink**2, lp.float32),
        lp.empty(2**28 // shrink**2, lp.float32),
        2**22 // shrink**2,
    )
    launches: list[Launch] = [lambda: copy.forall(x.size)(out, x), lambda: spin.forall(items)(x)]
    copying, spinning = (min(per_launch(peer, launch, 10) for _ in range(3)) for launch in launches)
    return 2 * x.nbytes / copying, 32 * turns * items / spinning


def table(
    title: str, rows: dict[str, Times], names: list[str], unit: float, notes: dict[str, str] | None = None
) -> None:
    """Lapilli's own time, and its ratio to each of the others'."""
    others, columns = names[1:], ["Share of peak"] * bool(notes)
    print("\n| " + " | ".join([title, "Lapilli", *(f"over {name}" for name in others), *columns]) + " |")
    print("|---" * (len(names) + 1 + len(columns)) + "|")
    for row, times in rows.items():
        ratios = [f"{times['Lapilli'] / times[name]:.2f}" if name in times else "none" for name in others]
        print(
            "| " + " | ".join([row, f"{times['Lapilli'] / unit:.3g}", *ratios, *([notes[row]] if notes else [])]) + " |"
        )
    if len(rows) > 2:
        means = [
            statistics.geometric_mean(t["Lapilli"] / t[name] for t in rows.values() if name in t) for name in others
        ]
        print(
            "| " + " | ".join(["Geometric mean", "", *(f"{mean:.2f}" for mean in means), *[""] * len(columns)]) + " |",
            flush=True,
        )


def edit_table(peers: list[Peer], shrink: int, only: str) -> None:
    edited = (problem for problem in problems.suite(shrink, only or EDITED) if "odd" not in problem.name)
    rows = {problem.name: edit_times(peers, problem) for problem in edited}
    table("Edit to result, ms", rows, [peer.name for peer in peers], 1e-3)


def parse_options(description: str | None, parts: str, peers: str, shrink: int) -> argparse.Namespace:
    """Takes the defaults."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", help="parts of the names of kernels, separated by |")
    parser.add_argument("--parts", default=parts)
    parser.add_argument("--peers", default=peers, help="may be empty")
    parser.add_argument("--shrink", type=int, default=shrink, help="divides each side of the problems")
    return parser.parse_args()


def main() -> None:
    options = parse_options(__doc__, "kernels,launches,edits,copies", "CudaC,NumbaCuda,NumbaVulkan", shrink=1)
    warnings.simplefilter("ignore")
    lapilli, parts = Lapilli(), options.parts.split(",")
    peers = [lapilli, *(kind() for kind in (CudaC, NumbaCuda, NumbaVulkan) if kind.__name__ in options.peers)]
    names = [peer.name for peer in peers]
    print(lapilli.lp.get_device().name, lapilli.lp.get_device().driver)
    if "kernels" in parts:
        bandwidth, arithmetic = peaks(lapilli, options.shrink)
        print(f"Measured peaks: {bandwidth / 1e12:.3g} TB/s and {arithmetic / 1e12:.3g} TFLOP/s")
        rows, shares = {}, {}
        for problem in problems.suite(options.shrink, options.only):
            seconds = (times := kernel_times([*peers, Lapilli("unchecked", boundscheck=False)], problem))["Lapilli"]
            share = problem.flops / arithmetic if problem.flops else problem.traffic / bandwidth
            rows[problem.name], shares[problem.name] = (
                times,
                f"{share / seconds:.0%} {'arithmetic' if problem.flops else 'bandwidth'}",
            )
        table("Kernel, ms", rows, [*names, "unchecked"], 1e-3, shares)
    if "launches" in parts:
        table("Launch, µs", dict(zip(["queued", "and wait"], launch_times(peers), strict=True)), names, 1e-6)
    if "edits" in parts:
        edit_table([peer for peer in peers if not isinstance(peer, CudaC)], options.shrink, options.only)
    if "copies" in parts:
        copiers = [peer for peer in peers if isinstance(peer, Lapilli | CudaC)]
        times = copy_times(copiers, math.ceil(2**26 / options.shrink**2))
        table(
            "Copy of 256 MiB, ms",
            dict(zip(["upload", "download"], times, strict=True)),
            [peer.name for peer in copiers],
            1e-3,
        )


if __name__ == "__main__":
    main()
