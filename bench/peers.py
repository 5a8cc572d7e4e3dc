"""Each compiler behind one interface."""

import inspect
import itertools
import linecache
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lapilli as lp
from suite import Problem, classic

Launch = Callable[[], object]

_definitions = itertools.count()


def family_of(problem: Problem) -> Path:
    return Path(__file__).with_name("suite") / f"{problem.kernel.__module__.rpartition('.')[2]}.py"


def _run(source: str, spellings: Any, module: dict[str, Any]) -> None:
    """Runs source as a cell, with some of its text replaced."""
    filename = f"<kernels {next(_definitions)}>"
    for ours, theirs in spellings:
        source = source.replace(ours, theirs)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), module)


def source_of(problem: Problem) -> str:
    return inspect.getsource(problem.kernel.py_func)


class Definitions:
    """Defines kernels anew for one peer, each in a cell of its own. The helpers of a family are defined once."""

    def __init__(self, spellings: Any, **names: Any) -> None:
        self._spellings, self._names = spellings, names
        self._modules: dict[Path, dict[str, Any]] = {}

    def kernel(self, problem: Problem, source: str | None) -> Any:
        if (family := family_of(problem)) not in self._modules:
            self._modules[family] = {"__name__": "suite.copy", "__package__": "suite", **self._names}
            _run(family.read_text(), self._spellings, self._modules[family])
        _run(source or source_of(problem), self._spellings, self._modules[family])
        return self._modules[family][problem.kernel.__name__]


class Peer:
    name: str

    def has(self, problem: Problem) -> bool:
        return True

    def to_device(self, array: Any) -> Any:
        raise NotImplementedError

    def to_host(self, array: Any) -> Any:
        return array.copy_to_host()

    def arguments(self, problem: Problem) -> list[Any]:
        return [self.to_device(arg) if isinstance(arg, np.ndarray) else arg for arg in problem.args]

    def synchronize(self) -> None:
        raise NotImplementedError

    def launcher(self, problem: Problem, args: list[Any], source: str | None = None) -> Launch:
        """Defines the kernel anew. The first launch compiles it."""
        raise NotImplementedError


class Lapilli(Peer):
    def __init__(self, name: str = "Lapilli", device: str | None = None, boundscheck: bool = True) -> None:
        self.name, self.device = name, device
        decorators = () if boundscheck else ("@lp.kernel", "@lp.device_func")
        self._definitions = Definitions([(decorator, f"{decorator}(boundscheck=False)") for decorator in decorators])

    def to_device(self, array: Any) -> Any:
        return lp.asarray(array, device=self.device)

    def synchronize(self) -> None:
        lp.synchronize()

    def launcher(self, problem: Problem, args: list[Any], source: str | None = None) -> Launch:
        self.last_kernel = self._definitions.kernel(problem, source)
        return self.bound(problem, args)

    def bound(self, problem: Problem, args: list[Any]) -> Launch:
        """A launch of the kernel that was defined last."""
        given = [arg[problem.views[place]] if place in problem.views else arg for place, arg in enumerate(args)]
        kernel, groups, group, extent = self.last_kernel, problem.groups, problem.group, problem.extent
        if group:
            return lambda: kernel[groups, group](*given)
        return lambda: kernel.forall(extent)(*given)


class Numba(Peer):
    """On the CPU. It has only the classic kernels that need no groups."""

    name = "Numba"

    def has(self, problem: Problem) -> bool:
        return problem.name in classic.catalogue.makers and not problem.group

    def to_device(self, array: Any) -> Any:
        return array.copy()

    def to_host(self, array: Any) -> Any:
        return array.copy()

    def synchronize(self) -> None:
        """Its calls return once they are done."""

    def launcher(self, problem: Problem, args: list[Any], source: str | None = None) -> Launch:
        import loops

        return lambda: getattr(loops, problem.kernel.__name__)(*args)


class CudaC(Peer):
    name = "CUDA C"

    def __init__(self) -> None:
        import cupy

        self.cupy = cupy

    def to_device(self, array: Any) -> Any:
        return self.cupy.asarray(array.view(np.uint8) if array.dtype.names else array)

    def to_host(self, array: Any) -> Any:
        return array.get()

    def synchronize(self) -> None:
        self.cupy.cuda.Device().synchronize()

    def launcher(self, problem: Problem, args: list[Any], source: str | None = None) -> Launch:
        family = family_of(problem)
        code = family.with_name("common.cu").read_text() + family.with_suffix(".cu").read_text()
        kernel = self.cupy.RawModule(code=code).get_function(problem.kernel.__name__ + problem.suffix)
        groups, group, given = problem.groups, problem.local, (*args, *map(np.int32, problem.sizes))
        return lambda: kernel(groups, group, given)


class NumbaCuda(Peer):
    """It has only the classic kernels."""

    name = "numba-cuda"
    _SPELLINGS: tuple[tuple[str, str], ...] = (
        ("lp.global_id(0), lp.global_id(1)", "cuda.grid(2)[0], cuda.grid(2)[1]"),
        ("lp.global_id(0)", "cuda.grid(1)"),
        ("lp.local_id(0)", "cuda.threadIdx.x"),
        ("lp.local_id(1)", "cuda.threadIdx.y"),
        ("lp.group_id(0)", "cuda.blockIdx.x"),
        ("lp.barrier()", "cuda.syncthreads()"),
        ("lp.subgroup.shuffle_down(", "cuda.shfl_down_sync(0xFFFFFFFF, "),
        ("lp.subgroup.lane()", "cuda.laneid"),
        ("lp.subgroup.size()", "32"),
    )

    def __init__(self) -> None:
        from numba import cuda

        self._use(cuda)

    def _use(self, api: Any) -> None:
        common = (("lp.kernel", "cuda.jit"), ("lp.device_func", "cuda.jit"), ("lp.Kernel", "object"), ("lp.", "cuda."))
        self.api, self._definitions = api, Definitions((*self._SPELLINGS, *common), cuda=api)

    def has(self, problem: Problem) -> bool:
        return problem.name in classic.catalogue.makers

    def to_device(self, array: Any) -> Any:
        return self.api.to_device(array)

    def synchronize(self) -> None:
        self.api.synchronize()

    def launcher(self, problem: Problem, args: list[Any], source: str | None = None) -> Launch:
        kernel = self._definitions.kernel(problem, source)
        groups, group = problem.groups, problem.local
        return lambda: kernel[groups, group](*args)


class NumbaVulkan(NumbaCuda):
    name = "numba-vulkan"
    _SPELLINGS = ()

    def __init__(self) -> None:
        import numba_vulkan

        self._use(numba_vulkan)
