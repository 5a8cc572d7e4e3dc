"""Shows what the compiler and the device made of a kernel."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .display import Display


class Inspectable:
    """Each method shows the last launch, or given arguments as `call_kernel` takes them, a launch that is not made."""

    def types(self, *args: Any) -> "Display":
        """The source, with each variable's type and notes on what is slow."""
        from . import stages

        return stages.types(stages.compiled_for(self, args))

    def llvm_ir(self, *args: Any, raw: bool = False, diff: bool = False) -> "Display":
        """The LLVM IR: with `raw`, before optimisation, and with `diff`, against the previous definition's."""
        from . import stages

        return stages.llvm_ir(self, stages.compiled_for(self, args), raw, diff)

    def spirv(self, *args: Any, diff: bool = False) -> "Display":
        """The SPIR-V assembly."""
        from . import stages

        return stages.spirv(self, stages.compiled_for(self, args), diff)

    def explore(self, *args: Any) -> "Display":
        """The source, the LLVM IR and the SPIR-V side by side."""
        from . import explore, stages

        return explore.explore(stages.compiled_for(self, args))
