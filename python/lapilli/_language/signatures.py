"""Declared signatures: the types in them, and matching a launch against them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _native
from .errors import CompileError
from .scalars import cast, is_number, read_type


@dataclass(frozen=True)
class _AnyItemType:
    ndim: int

    def __str__(self) -> str:
        return f"{type(self).__name__.removesuffix('Type')}({self.ndim})"

    @property
    def described(self) -> _native.DeclaredType:
        return (_native.DeclaredType.Item if isinstance(self, ItemType) else _native.DeclaredType.NdItem)(self.ndim)


class ItemType(_AnyItemType):
    """The item of a `Range` launch."""


class NdItemType(_AnyItemType):
    """The item of an `NdRange` launch."""


@dataclass(frozen=True)
class ArrayType:
    """An array. Its layout is "C" or "F" for a contiguous one, or "A" for any."""

    ndim: int
    dtype: Any
    layout: str = "A"

    def __post_init__(self) -> None:
        if self.layout not in ("A", "C", "F"):
            raise ValueError(f'a layout is "C", "F" or "A", not {self.layout!r}')
        object.__setattr__(self, "dtype", np.dtype(self.dtype))

    def __str__(self) -> str:
        axes = [":"] * self.ndim
        if axes and self.layout != "A":
            axes[-1 if self.layout == "C" else 0] = "::1"
        return f"{self.dtype}[{', '.join(axes)}]"

    @property
    def described(self) -> _native.DeclaredType:
        return _native.DeclaredType.Array(self.ndim, self.dtype)

    def __call__(self, *parameters: Any) -> "Returning":
        """As in Numba, the signature of a function that returns such an array."""
        return Returning(self, parameters)

    def takes(self, value: Any) -> bool:
        if isinstance(value, _native.LocalAccessor):
            return (len(value.shape), value.dtype) == (self.ndim, self.dtype)
        fits = isinstance(value, np.ndarray | _native.Array) and (value.ndim, value.dtype) == (self.ndim, self.dtype)
        return fits and (self.layout == "A" or bool(value.flags[self.layout]))


@dataclass(frozen=True)
class Returning:
    """A signature with a result, whose types are still as the user wrote them. The result is None for `void`."""

    return_type: Any
    args: tuple[Any, ...]


@dataclass(frozen=True)
class ScalarType:
    kind: type
    casts: bool = field(default=False, compare=False)
    """Whether a launch casts any real number to it, as numba-cuda's does, and then widens it as an element is widened."""

    def __str__(self) -> str:
        return self.kind.__name__

    @property
    def described(self) -> _native.DeclaredType:
        return _native.DeclaredType.Number(self.kind(0))

    def takes(self, value: Any, exactly: bool) -> bool:
        """A Python number goes to any type of its own kind or a higher one."""
        if not is_number(value):
            return False
        if self.casts and not np.iscomplexobj(value):
            return True
        if exactly or isinstance(value, np.generic):
            return np.dtype(type(value)) == np.dtype(self.kind)
        return np.result_type(value, np.dtype(self.kind)) == np.dtype(self.kind)

    def converted(self, value: Any) -> Any:
        return read_type(self.kind)(cast(value, self.kind)) if self.casts else self.kind(value)


Type = ItemType | NdItemType | ArrayType | ScalarType
Signature = tuple[Type, ...]


def example_launch(signature: Signature) -> tuple[_native.Grid | None, tuple[Any, ...]]:
    """The grid that a signature's item belongs to, if it has one, and arguments of its other types."""
    args = tuple(
        np.zeros((1,) * kind.ndim, kind.dtype) if isinstance(kind, ArrayType) else kind.kind(0)
        for kind in signature
        if isinstance(kind, ArrayType | ScalarType)
    )
    if not signature or not isinstance(item := signature[0], ItemType | NdItemType):
        return None, args
    sizes = (1,) * item.ndim
    return _native.Grid(_native.Range(*sizes) if isinstance(item, ItemType) else _native.NdRange(sizes, sizes)), args


def described_signature(signature: Signature) -> list[tuple[str, dict[str, Any]]]:
    """As plain data, for a pickle."""
    return [(type(kind).__name__, vars(kind)) for kind in signature]


def signature_from(described: list[tuple[str, dict[str, Any]]]) -> Signature:
    kinds = {kind.__name__: kind for kind in (ItemType, NdItemType, ArrayType, ScalarType)}
    return tuple(kinds[name](**fields) for name, fields in described)


def _spell(value: Any) -> str:
    if hasattr(value, "flags") and not isinstance(value, np.generic):
        layout = next((layout for layout in "CF" if value.flags[layout]), "A")
        return str(ArrayType(value.ndim, value.dtype, layout))
    return str(value) if isinstance(value, ItemType | NdItemType) else type(value).__name__


def _takes(declared: Type, value: Any, exactly: bool) -> bool:
    if isinstance(declared, ScalarType):
        return declared.takes(value, exactly)
    return isinstance(declared, ArrayType) and declared.takes(value)


def conform(name: str, signatures: list[Signature], grid: _native.Grid, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Casts the arguments to the first signature that takes them, preferring one that needs no cast."""
    item = (NdItemType if grid.has_groups else ItemType)(grid.ndim)
    for exactly in (True, False):
        for signature in signatures:
            has_item = grid.is_sycl and signature[:1] == (item,)
            types = signature[has_item:]
            if len(types) == len(args) and all(
                _takes(kind, arg, exactly) for kind, arg in zip(types, args, strict=True)
            ):
                pairs = zip(types, args, strict=True)
                return tuple(kind.converted(arg) if isinstance(kind, ScalarType) else arg for kind, arg in pairs)
    given = ", ".join(map(_spell, (item, *args) if grid.is_sycl else args))
    declared = " and ".join(f"({', '.join(map(str, signature))})" for signature in signatures)
    raise CompileError(f"`{name}` does not take ({given})\nIt was declared for {declared}.")
