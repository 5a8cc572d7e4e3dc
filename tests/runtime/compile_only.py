"""Has a driver that runs nothing compile the benchmark's kernels and some generated ones. Prints its statistics as JSON."""

import json
import sys

import numpy as np

import lapilli as lp
import suite
from generated.compare import run_launch
from generated.programs import generate
from lapilli import cuda
from peers import Lapilli
from support import define


@lp.kernel
def lanes(out):
    out[lp.global_id(0)] = lp.subgroup.sum(out[0])


@cuda.jit
def warps(out):
    i = cuda.grid(1)
    out[i] = cuda.shfl_down_sync(-1, cuda.brev(out[i]), 1)
    cuda.syncwarp()
    cuda.atomic.inc(out, cuda.popc(cuda.match_any_sync(-1, out[i ^ 1])), 9)


def kernels(first_seed):
    lanes[1, 128](lp.zeros(128, np.float32))
    yield "lanes", lanes
    warps[1, 128](lp.zeros(128, np.uint32))
    yield "warps", warps
    for problem in suite.problems(128):
        peer = Lapilli()
        peer.launcher(problem, peer.arguments(problem))()
        yield problem.name, peer.last_kernel
    for seed in range(first_seed, first_seed + 60):
        case = generate(seed).case()
        launch, namespace = case.launches[0], define(case.source)
        kernel = lp.kernel(**case.options)(namespace["kernel"])
        error = run_launch(kernel, launch, namespace, "gpu").error
        assert not isinstance(error, lp.DeviceError) and "bug in Lapilli" not in str(error), (seed, error)
        if kernel._last_run:
            yield f"seed {seed}", kernel


if __name__ == "__main__":
    statistics = {name: dict(kernel._last_run.executable()[0]) for name, kernel in kernels(int(sys.argv[1]))}
    print(json.dumps([lp.get_device().name, lp.get_device().subgroup_size, statistics]))
