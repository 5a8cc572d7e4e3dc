"""Times the device `cpu` beside lavapipe and Numba, its scaling, and the race checker."""

import argparse
import os
import statistics
import subprocess
import sys

# Numba's threads would otherwise spin on the cores while the next peer is timed.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

import lapilli as lp
import suite
from peers import Lapilli, Numba, Peer
from run import ROUNDS, edit_table, first_launch, kernel_times, launch_times, parse_options, per_launch, table


def kernels(cpu: Lapilli, others: list[Peer], options: argparse.Namespace) -> None:
    problems = suite.problems(options.shrink, options.only or "classic")
    rows = {problem.name: kernel_times([cpu, *others], problem)[0] for problem in problems}
    table("Kernel, ms", rows, [peer.name for peer in (cpu, *others)], 1e-3)


def n_body_seconds(cpu: Lapilli) -> float:
    launch = first_launch(cpu, suite.problem("n-body", 2))[0]
    return statistics.median(per_launch(cpu, launch, 1) for _ in range(ROUNDS))


def scaling() -> None:
    """The number of threads is fixed when the device opens, so each gets a process."""
    cores = len(os.sched_getaffinity(0))
    print("\n| n-body, threads | ms | Speed-up |\n|---|---|---|")
    alone = None
    for threads in (2**power for power in range(cores.bit_length())):
        environment = os.environ | {"RAYON_NUM_THREADS": str(threads)}
        seconds = float(subprocess.check_output([sys.executable, __file__, "--parts=n-body"], env=environment))
        alone = alone or seconds
        print(f"| {threads} | {seconds * 1e3:.0f} | {alone / seconds:.2f} |", flush=True)


def checker(cpu: Lapilli) -> None:
    problem = suite.problem("tiled product", 8)
    launch = cpu.launcher(problem, cpu.arguments(problem))
    plain, watched = [], []
    for _ in range(ROUNDS + 1):
        plain.append(per_launch(cpu, launch, 20))
        with lp.check():
            watched.append(per_launch(cpu, launch, 1))
    times = {cpu.name: statistics.median(watched[1:]), "the plain launch": statistics.median(plain[1:])}
    table("Under `check`, ms", {"tiled product, 256 by 256": times}, list(times), 1e-3)


def main() -> None:
    options = parse_options(__doc__, "kernels,launches,edits,scaling,checker", "lavapipe,Numba", shrink=4)
    cpu, parts = Lapilli(device="cpu"), options.parts.split(",")
    if parts == ["n-body"]:
        return print(n_body_seconds(cpu))
    others = [peer for peer in (Lapilli("lavapipe", "llvmpipe"), Numba()) if peer.name in options.peers]
    compilers = [peer for peer in (cpu, *others) if isinstance(peer, Lapilli)]
    names = [peer.name for peer in compilers]
    print(lp.get_device("cpu").driver, "on", len(os.sched_getaffinity(0)), "cores")
    if "kernels" in parts:
        kernels(cpu, others, options)
    if "launches" in parts:
        table("Launch, µs", {"and wait": launch_times(compilers)[1]}, names, 1e-6)
    if "edits" in parts:
        edit_table(compilers, 64, options.only)
    if "scaling" in parts:
        scaling()
    if "checker" in parts:
        checker(cpu)


if __name__ == "__main__":
    main()
