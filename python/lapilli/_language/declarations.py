"""Reads signatures as users write them: as tuples of types, as strings, or with Numba's spelling of types."""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np

from .dtypes import bfloat16, kind_of
from .errors import CompileError
from .signatures import ArrayType, ItemType, NdItemType, Returning, ScalarType, Signature, Type

_SPELLING = 'Write a tuple of types, or a string such as "void(float32[::1], int32)".'


class _UnknownNameError(CompileError, NotImplementedError):
    """numba-dpex raises `NotImplementedError` for a string whose types are the user's variables."""


@dataclass(frozen=True)
class Declaration:
    """A signature, and the type that the function returns. That is None for `void`, or if it is not given."""

    signature: Signature
    result: np.dtype[Any] | ArrayType | None = None

    def __str__(self) -> str:
        return f"{'void' if self.result is None else self.result}({', '.join(map(str, self.signature))})"


@dataclass(frozen=True, repr=False)
class TypeName:
    """A scalar type, or `void`, that is used as Numba's are: `int64[::1]` is an array, and `int32(int32)` a signature."""

    __module__ = "lapilli"

    dtype: np.dtype[Any] | None

    def __getitem__(self, axes: Any) -> ArrayType:
        axes = axes if isinstance(axes, tuple) else (axes,)
        dense = [axis for axis, part in enumerate(axes) if part != slice(None)]
        layout = "A" if not dense else "C" if dense == [len(axes) - 1] else "F" if dense == [0] else None
        if self.dtype is None or layout is None or any(axes[axis] != slice(None, None, 1) for axis in dense):
            raise TypeError("an array's type reads like `float32[:, :]`, `float32[:, ::1]` or `float32[::1, :]`")
        return ArrayType(len(axes), self.dtype, layout)

    def __call__(self, *args: Any) -> Any:
        """Given types, it makes a signature. Given a number, it converts it."""
        if self.dtype is not None and len(args) == 1 and isinstance(args[0], int | float | complex | np.generic):
            return self.dtype.type(args[0])
        return Returning(self.dtype, args)

    def __repr__(self) -> str:
        return "void" if self.dtype is None else str(self.dtype)


def _is_numbas(value: object) -> bool:
    return type(value).__module__.startswith("numba.core.")


def type_name(name: str) -> TypeName:
    """The type that NumPy or Numba calls by this name."""
    if name in ("void", "none"):
        return TypeName(None)
    dtype = np.dtype(bfloat16() if name == "bfloat16" else {"boolean": "bool", "float_": "float32"}.get(name, name))
    if kind_of(dtype) not in "biufc":
        raise TypeError(f"{name} is not a type of number")
    return TypeName(dtype)


def numpy_type(value: Any) -> Any:
    """NumPy's scalar type for a `TypeName` or for one of Numba's scalar types, or its dtype for a record. Any other
    value is itself.
    """
    if type(value) is TypeName and value.dtype is not None:
        return value.dtype.type
    if _is_numbas(value) and type(value).__name__ in ("Boolean", "Integer", "Float", "Complex"):
        return np.dtype(value.name).type
    if _is_numbas(value) and type(value).__name__ == "Record":
        return value.dtype
    return value


def declared_type(value: Any) -> Type:
    value = _evaluated(value) if isinstance(value, str) else value
    if isinstance(value, ItemType | NdItemType | ArrayType):
        return value
    if _is_numbas(value) and hasattr(value, "layout"):
        # The NumPy dtype of one of Numba's records is its attribute `dtype`, where NumPy looks.
        return ArrayType(value.ndim, numpy_type(value.dtype), value.layout)
    value = numpy_type(value)
    if isinstance(value, type) and value in (bool, int, float, complex):
        return ScalarType(value)
    if isinstance(value, np.dtype | type) and kind_of(np.dtype(value)) in "biufc":
        return ScalarType(np.dtype(value).type)
    raise TypeError(f"{value!r} is not a type for a signature: use ItemType, NdItemType, ArrayType or a scalar type")


def _evaluated(text: str) -> Any:
    """The value of a string that is written as an expression of types. Nothing in it is run as Python."""

    def value(node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(int(number)):
                return number
            case ast.Name("Item" | "ItemType"):
                return ItemType
            case ast.Name("NdItem" | "NdItemType"):
                return NdItemType
            case ast.Name(name):
                try:
                    return type_name(name)
                except TypeError:
                    raise _UnknownNameError(f"`{name}` in {text!r} is not the name of a type\n{_SPELLING}") from None
            case ast.Tuple(items):
                return tuple(map(value, items))
            case ast.Slice(lower, upper, step):
                return slice(value(lower), value(upper), value(step))
            case ast.Subscript(ast.Name() as element, axes):
                return value(element)[value(axes)]
            case ast.Call(ast.Name() | ast.Subscript() as function, args, []):
                return value(function)(*map(value, args))
        raise CompileError(f"{text!r} is not a signature\n{_SPELLING}")

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError:
        raise CompileError(f"{text!r} is not a signature\n{_SPELLING}") from None


def _declaration(written: Any) -> Declaration:
    if isinstance(written, str):
        written = _evaluated(written)
        # Without a comma, one type in brackets is not a tuple.
        written = (written,) if isinstance(written, ArrayType | TypeName) else written
    if isinstance(written, tuple):
        return Declaration(tuple(map(declared_type, written)))
    if not isinstance(written, Returning) and not (_is_numbas(written) and hasattr(written, "return_type")):
        raise TypeError(f"expected a function, a signature or a list of signatures, not {written!r}\n{_SPELLING}")
    # Numba's `void` is written as "none".
    result = None if str(written.return_type).lower() == "none" else declared_type(written.return_type)
    if isinstance(result, ItemType | NdItemType):
        raise TypeError("a function cannot be declared to return an item")
    signature = tuple(map(declared_type, written.args))
    return Declaration(signature, np.dtype(result.kind) if isinstance(result, ScalarType) else result)


def parse(written: Any) -> list[Declaration]:
    """Reads one signature or a list of them."""
    return list(map(_declaration, [] if written is None else written if isinstance(written, list) else [written]))
