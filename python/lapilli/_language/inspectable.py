"""The methods by which a kernel shows what the compiler made of it. `_tools` supplies the code behind them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from .._display import Display
from .._native import Compiled, Grid


class Inspector(NamedTuple):
    compiled_for: Callable[[Any, tuple[Any, ...]], Compiled]
    prepare: Callable[[Any, Grid, tuple[Any, ...]], Compiled]
    types: Callable[[Compiled], Display]
    passes: Callable[[Compiled, str | None], Display]
    llvm_ir: Callable[[Any, Compiled, bool, bool], Display]
    spirv: Callable[[Any, Compiled, bool], Display]
    assembly: Callable[[Compiled], Display]
    explore: Callable[[Compiled], Display]
    export: Callable[[Any, Compiled, Path], Path]


class Inspectable:
    """Each method shows the last launch, or given arguments as `call_kernel` takes them, a launch that is not made."""

    _inspector: ClassVar[Inspector]

    def types(self, *args: Any) -> Display:
        """The source, with each variable's type and notes on what is slow."""
        return self._inspector.types(self._inspector.compiled_for(self, args))

    def passes(self, *args: Any, name: str | None = None) -> Display:
        """Each pass with its time and its diff, and what it could not do. With a name, which may stand alone, that pass."""
        if name is None and len(args) == 1 and isinstance(args[0], str):
            name, args = args[0], ()
        return self._inspector.passes(self._inspector.compiled_for(self, args), name)

    def llvm_ir(self, *args: Any, raw: bool = False, diff: bool = False) -> Display:
        """The LLVM IR: with `raw`, before optimisation, and with `diff`, against the previous definition's."""
        return self._inspector.llvm_ir(self, self._inspector.compiled_for(self, args), raw, diff)

    def spirv(self, *args: Any, diff: bool = False) -> Display:
        """The SPIR-V assembly."""
        return self._inspector.spirv(self, self._inspector.compiled_for(self, args), diff)

    def assembly(self, *args: Any) -> Display:
        """The machine code, on the CPU and where a driver offers it. Elsewhere, the driver's statistics."""
        return self._inspector.assembly(self._inspector.compiled_for(self, args))

    def export(self, folder: str | os.PathLike[str], *args: Any) -> Path:
        """Writes the SPIR-V, a description of its arguments, and a Cargo project that runs it. Gives the folder."""
        return self._inspector.export(self, self._inspector.compiled_for(self, args), Path(folder).expanduser())

    def explore(self, *args: Any) -> Display:
        """The source, the LLVM IR and the SPIR-V side by side."""
        return self._inspector.explore(self._inspector.compiled_for(self, args))
