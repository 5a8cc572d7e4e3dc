"""Tools that show what kernels do: listings of each stage, traces, the profiler, the cache and the race checker."""

from .._jit import launch
from .._language.inspectable import Inspectable, Inspector
from . import explore, export, passes, stages, subjects

Inspectable._inspector = Inspector(
    subjects.compiled_for,
    launch.prepare,
    stages.types,
    passes.passes,
    stages.llvm_ir,
    stages.spirv,
    stages.assembly,
    explore.explore,
    export.export,
)
