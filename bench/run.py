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

import lapilli as lp
import suite
from lapilli._tools.warm_up import until_tuned
from peers import CudaC, Lapilli, Launch, NumbaCuda, NumbaVulkan, Peer, source_of
from suite import Problem, classic
from suite.problem import uniform

SECONDS_PER_ROUND = 0.02
ROUNDS = 5
EDITED = "saxpy|naive product|tiled product|tree reduction|sparse|Mandelbrot|n-body|Scholes, float32"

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


def first_launch(peer: Peer, problem: Problem) -> tuple[Launch, Any, float]:
    """Defines the kernel and launches it once. Gives the launch, the answer and the seconds that it took."""
    args = peer.arguments(problem)
    launch = peer.launcher(problem, args)
    peer.synchronize()
    seconds = per_launch(peer, launch, 1)
    return launch, peer.to_host(args[problem.output]).view(problem.args[problem.output].dtype), seconds


def answer_of(peer: Lapilli, problem: Problem) -> Any:
    """What the code that the peer runs by now makes of fresh inputs."""
    args = peer.arguments(problem)
    peer.bound(problem, args)()
    return peer.to_host(args[problem.output])


def warm_up(peer: Peer, launch: Launch) -> int:
    """Launches until tuning has ended, and returns the number of launches that make a round."""

    def round_size() -> int:
        return max(3, round(SECONDS_PER_ROUND / per_launch(peer, launch, 3)))

    until_tuned(lambda: [per_launch(peer, launch, round_size()) for _ in range(2)])
    return round_size()


def in_turns(peers: list[Peer], measure: Callable[[Peer], float]) -> Times:
    """The median of rounds in which the peers take turns, so that the machine's state is the same for all."""
    rounds = [{peer.name: measure(peer) for peer in peers} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}


def kernel_times(peers: list[Peer], problem: Problem) -> tuple[Times, float]:
    """Each peer's time for a warm launch, and the first peer's for its first launch.

    Lapilli's answer is checked both before and after tuning. Where NumPy's is not known, it must be the second peer's.
    """
    runs, answers, firsts = {}, {}, []
    for peer in (peer for peer in peers if peer.has(problem)):
        launch, answer, seconds = first_launch(peer, problem)
        runs[peer] = (launch, warm_up(peer, launch))
        answers[peer] = [answer, *([answer_of(peer, problem)] if isinstance(peer, Lapilli) else [])]
        firsts.append(seconds)
    reference = list(answers.values())[:2][-1][0]
    for peer, own in answers.items():
        if not all(problem.is_right(got) if problem.is_right else problem.agrees(got, reference) for got in own):
            raise ArithmeticError(f"{peer.name} gets {problem.name} wrong")
    return in_turns(list(runs), lambda peer: per_launch(peer, *runs[peer])), firsts[0]


def edit_times(peers: list[Peer], problem: Problem) -> Times:
    """From the first launch of a changed kernel to its end. The change scales its last store by a new constant."""
    times = {}
    for peer in peers:
        args, samples = peer.arguments(problem), []
        for _ in range(ROUNDS + 1):
            edited = f"{source_of(problem).rstrip()} * f32({random.uniform(1, 2)})\n"
            samples.append(per_launch(peer, peer.launcher(problem, args, edited), 1))
        times[peer.name] = statistics.median(samples[1:])
    return times


def launch_times(peers: list[Peer]) -> tuple[Times, Times]:
    problem = suite.problem("saxpy", 512)
    runs = {peer: peer.launcher(problem, peer.arguments(problem)) for peer in peers}
    queued = in_turns(peers, lambda peer: per_launch(peer, runs[peer], 2000))
    waited = in_turns(peers, lambda peer: statistics.median(per_launch(peer, runs[peer], 1) for _ in range(1000)))
    return queued, waited


def copy_times(peers: list[Peer], elements: int) -> tuple[Times, Times]:
    host, up, down = uniform(elements), {}, {}
    for peer in peers:
        array = peer.to_device(host)
        up[peer.name] = statistics.median(
            elapsed(lambda peer=peer: (peer.to_device(host), peer.synchronize())) for _ in range(7)
        )
        down[peer.name] = statistics.median(
            elapsed(lambda peer=peer, array=array: peer.to_host(array)) for _ in range(7)
        )
    return up, down


def table(title: str, rows: dict[str, Times], names: list[str], unit: float, firsts: Times | None = None) -> None:
    """Lapilli's own time, and its ratio to each of the others'."""

    def show(cells: list[str]) -> None:
        print("| " + " | ".join(cells) + " |", flush=True)

    def summary(name: str, chosen: list[Times], combine: Callable[[list[float]], float], first: str = "") -> None:
        ratios = ([times["Lapilli"] / times[other] for times in chosen if other in times] for other in others)
        show([name, "", *(f"{combine(own):.2f}" if own else "" for own in ratios), *[first] * bool(firsts)])

    others = names[1:]
    print()
    show([title, "Lapilli", *(f"over {name}" for name in others), *["First launch, ms"] * bool(firsts)])
    print("|---" * (len(names) + 1 + bool(firsts)) + "|")
    for row, times in rows.items():
        ratios = [f"{times['Lapilli'] / times[name]:.2f}" if name in times else "" for name in others]
        show([row, f"{times['Lapilli'] / unit:.3g}", *ratios, *([f"{1e3 * firsts[row]:.0f}"] if firsts else [])])
    classics = [times for row, times in rows.items() if row in classic.catalogue.makers]
    if 1 < len(classics) < len(rows):
        summary(f"Geometric mean of the {len(classics)} classic kernels", classics, statistics.geometric_mean)
    if len(rows) > 2 and others:
        summary("Geometric mean", list(rows.values()), statistics.geometric_mean)
        summary("Worst", list(rows.values()), max, f"{1e3 * max(firsts.values()):.0f}" if firsts else "")


def edit_table(peers: list[Peer], shrink: int, only: str) -> None:
    edited = (suite.problem(name, shrink) for name in suite.names(only or EDITED) if "odd" not in name)
    rows = {problem.name: edit_times(peers, problem) for problem in edited}
    table("Edit to result, ms", rows, [peer.name for peer in peers], 1e-3)


def parse_options(description: str | None, parts: str, peers: str, shrink: int) -> argparse.Namespace:
    """Takes the defaults."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", help="parts of the names of kernels, or families, separated by |")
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
    print(lp.get_device().name, lp.get_device().driver)
    print(f"Opening and measuring the device took {1e3 * elapsed(lambda: lp.arange(1).item()):.0f} ms.")
    if "kernels" in parts:
        rows, firsts, unchecked = {}, {}, Lapilli("unchecked", boundscheck=False)
        for problem in suite.problems(options.shrink, options.only):
            rows[problem.name], firsts[problem.name] = kernel_times([*peers, unchecked], problem)
        table("Kernel, ms", rows, [*names, "unchecked"], 1e-3, firsts)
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
