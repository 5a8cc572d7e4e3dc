"""A kernel's code for one signature, under the names by which Numba's targets offer it."""

import functools
from collections.abc import Callable
from typing import Any

from .. import _native
from .declarations import parse
from .signatures import Signature


class CompiledKernel:
    """The code for one signature, in the variant that suits every launch. It is compiled when it is first read."""

    def __init__(self, name: str, signature: Any, compile: Callable[[Signature], _native.Compiled]) -> None:
        self.name, self._signature, self._compile = name, signature, compile

    @property
    def argtypes(self) -> Signature:
        (declared,) = parse(self._signature)
        return declared.signature

    @functools.cached_property
    def _compiled(self) -> _native.Compiled:
        return self._compile(self.argtypes)

    @property
    def spirv(self) -> bytes:
        """The SPIR-V module. On the CPU device, it is what a GPU with the same features would get."""
        return self._compiled.spirv_binary()

    @property
    def llvm_ir(self) -> str:
        return "\n".join(text for text, _ in self._compiled.llvm_rows(True))

    @property
    def capabilities(self) -> set[str]:
        """Which of "float64", "int64", "int16" and "int8" the SPIR-V needs of a device."""
        rows = (text.split() for text, _ in self._compiled.spirv_rows())
        asked = {row[1].lower() for row in rows if row[:1] == ["OpCapability"]}
        return asked & {"float64", "int64", "int16", "int8"}

    def __repr__(self) -> str:
        return f"<CompiledKernel {self.name}>"
