"""Each compiler behind one interface."""

import itertools
import linecache
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from problems import Problem

SOURCE = Path(__file__).with_name("kernels.py").read_text()
Launch = Callable[[], object]

_edits = itertools.count()


def _module(source: str, names: dict[str, Any]) -> dict[str, Any]:
    filename = f"<kernels {next(_edits)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module: dict[str, Any] = {"__name__": "kernels"}
    exec(compile(source, filename, "exec"), module)
    module.update(names)
    return module


class Peer:
    name: str

    def to_device(self, array: Any) -> Any:
        raise NotImplementedError

    def to_host(self, array: Any) -> Any:
        return array.copy_to_host()

    def arguments(self, problem: Problem) -> list[Any]:
        return [self.to_device(arg) if isinstance(arg, np.ndarray) else arg for arg in problem.args]

    def synchronize(self) -> None:
        raise NotImplementedError

    def launcher(self, problem: Problem, args: list[Any], source: str = SOURCE) -> Launch:
        """Defines the kernel anew. The first launch compiles it."""
        raise NotImplementedError


class Lapilli(Peer):
    def __init__(self, name: str = "Lapilli", device: str | None = None, **options: bool) -> None:
        import lapilli

        self.lp, self.name, self.device, self.options = lapilli, name, device, options

    def to_device(self, array: Any) -> Any:
        return self.lp.asarray(array, device=self.device)

    def synchronize(self) -> None:
        self.lp.synchronize()

    def kernel(self, problem: Problem, source: str = SOURCE) -> Any:
        lp = self.lp
        names = {name: getattr(lp, name) for name in ("global_id", "local_id", "group_id", "barrier")}
        names |= {
            "shared_array": lp.shared.array,
            "atomic_add": lp.atomic.add,
            "shuffle_down": lp.subgroup.shuffle_down,
        }
        module = _module(source, names | {"lane": lp.subgroup.lane, "subgroup_size": lp.subgroup.size})
        module["normal_cdf"] = module["polynomial_normal_cdf"]
        return lp.kernel(**self.options)(module[problem.kernel])

    def launcher(self, problem: Problem, args: list[Any], source: str = SOURCE) -> Launch:
        kernel = self.last_kernel = self.kernel(problem, source)
        if problem.uses_groups:
            groups, group = problem.groups, problem.group
            return lambda: kernel[groups, group](*args)
        sizes, call_kernel, Range = problem.extent[::-1], self.lp.call_kernel, self.lp.Range
        return lambda: call_kernel(kernel, Range(*sizes), *args)


class Numba(Peer):
    """On the CPU. It has only the kernels that need no groups."""

    name = "Numba"

    def to_device(self, array: Any) -> Any:
        return array.copy()

    def to_host(self, array: Any) -> Any:
        return array

    def synchronize(self) -> None:
        """Its calls return once they are done."""

    def launcher(self, problem: Problem, args: list[Any], source: str = SOURCE) -> Launch:
        import loops

        return lambda: getattr(loops, problem.kernel)(*args)


class CudaC(Peer):
    name = "CUDA C"

    def __init__(self) -> None:
        import cupy

        self.cupy, self.module = cupy, cupy.RawModule(code=Path(__file__).with_name("kernels.cu").read_text())

    def to_device(self, array: Any) -> Any:
        return self.cupy.asarray(array)

    def to_host(self, array: Any) -> Any:
        return array.get()

    def synchronize(self) -> None:
        self.cupy.cuda.Device().synchronize()

    def launcher(self, problem: Problem, args: list[Any], source: str = SOURCE) -> Launch:
        suffix = f"_{args[0].dtype}" if problem.kernel == "black_scholes" else ""
        kernel, given = self.module.get_function(problem.kernel + suffix), (*args, *map(np.int32, problem.sizes))
        groups, group = problem.groups, problem.group
        return lambda: kernel(groups, group, given)


class NumbaCuda(Peer):
    name = "numba-cuda"
    # Its ids are attributes, so they are spelled out in the source rather than wrapped in functions.
    _SPELLINGS = (
        ("global_id(0), global_id(1)", "cuda.grid(2)[0], cuda.grid(2)[1]"),
        ("global_id(0)", "cuda.grid(1)"),
        ("local_id(0)", "cuda.threadIdx.x"),
        ("local_id(1)", "cuda.threadIdx.y"),
        ("group_id(0)", "cuda.blockIdx.x"),
        ("barrier()", "cuda.syncthreads()"),
        ("shared_array(", "cuda.shared.array("),
        ("atomic_add(", "cuda.atomic.add("),
        ("shuffle_down(", "cuda.shfl_down_sync(0xFFFFFFFF, "),
        ("lane()", "cuda.laneid"),
        ("subgroup_size()", "32"),
    )

    def __init__(self) -> None:
        from numba import cuda

        self.api = cuda

    def to_device(self, array: Any) -> Any:
        return self.api.to_device(array)

    def synchronize(self) -> None:
        self.api.synchronize()

    def launcher(self, problem: Problem, args: list[Any], source: str = SOURCE) -> Launch:
        for ours, theirs in self._SPELLINGS:
            source = source.replace(ours, theirs)
        module = _module(source, {"cuda": self.api})
        module["normal_cdf"] = self.api.jit(module["polynomial_normal_cdf"])
        kernel, groups, group = self.api.jit(module[problem.kernel]), problem.groups, problem.group
        return lambda: kernel[groups, group](*args)


class NumbaVulkan(NumbaCuda):
    name = "numba-vulkan"
    _SPELLINGS = (
        ("global_id(", "cuda.global_id("),
        ("local_id(", "cuda.local_id("),
        ("group_id(", "cuda.group_id("),
        ("barrier()", "cuda.barrier()"),
        ("shared_array(", "cuda.shared.array("),
        ("atomic_add(", "cuda.atomic.add("),
        ("shuffle_down(", "cuda.subgroup.shuffle_down("),
        ("lane()", "cuda.subgroup.lane()"),
        ("subgroup_size()", "cuda.subgroup.size()"),
    )

    def __init__(self) -> None:
        import numba_vulkan

        self.api = numba_vulkan
