"""The methods by which a kernel shows what the compiler made of it. `_tools` supplies the code behind them."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from .._display import Display
from .._native import Compiled


class Inspector(NamedTuple):
    compiled_for: Callable[[Any, tuple[Any, ...]], Compiled]
    types: Callable[[Compiled], Display]
    passes: Callable[[Compiled], Display]
    llvm_ir: Callable[[Any, Compiled, bool, bool], Display]
    spirv: Callable[[Any, Compiled, bool], Display]
    explore: Callable[[Compiled], Display]


class Inspectable:
    """Each method shows the last launch, or given arguments as `call_kernel` takes them, a launch that is not made."""

    _inspector: ClassVar[Inspector]

    def types(self, *args: Any) -> Display:
        """The source, with each variable's type and notes on what is slow."""
        return self._inspector.types(self._inspector.compiled_for(self, args))

    def passes(self, *args: Any) -> Display:
        """Lapilli's own IR as it was typed, and after each pass that changed it."""
        return self._inspector.passes(self._inspector.compiled_for(self, args))

    def llvm_ir(self, *args: Any, raw: bool = False, diff: bool = False) -> Display:
        """The LLVM IR: with `raw`, before optimisation, and with `diff`, against the previous definition's."""
        return self._inspector.llvm_ir(self, self._inspector.compiled_for(self, args), raw, diff)

    def spirv(self, *args: Any, diff: bool = False) -> Display:
        """The SPIR-V assembly."""
        return self._inspector.spirv(self, self._inspector.compiled_for(self, args), diff)

    def explore(self, *args: Any) -> Display:
        """The source, the LLVM IR and the SPIR-V side by side."""
        return self._inspector.explore(self._inspector.compiled_for(self, args))
