"""Tools that show what kernels do: listings of each stage, the profiler, the cache and the race checker."""

from .._language.inspectable import Inspectable, Inspector
from . import explore, stages

Inspectable._inspector = Inspector(
    stages.compiled_for, stages.types, stages.passes, stages.llvm_ir, stages.spirv, explore.explore
)
