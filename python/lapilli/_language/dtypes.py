"""Questions about dtypes that NumPy answers wrongly for bfloat16, which it takes for a type that is not a number.

bfloat16 belongs to the package `ml_dtypes`, which is loaded only for programs that use it.
"""

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._native import Array

DType = np.dtype[Any]


def bfloat16() -> Any:
    """The scalar type. This loads its package."""
    return importlib.import_module("ml_dtypes").bfloat16


def is_bfloat16(kind: object) -> bool:
    """Whether a scalar type is bfloat16."""
    return kind is getattr(sys.modules.get("ml_dtypes"), "bfloat16", ...)


def is_half(kind: object) -> bool:
    """Whether a scalar type is a 16-bit float. Those are for storage, and are worked on as float32."""
    return kind is np.float16 or is_bfloat16(kind)


def widened(dtype: DType) -> DType:
    """float32 for a 16-bit float, and any other dtype itself."""
    return np.dtype(np.float32) if is_half(dtype.type) else dtype


def kind_of(dtype: DType) -> str:
    """As `dtype.kind`, but "f" for bfloat16."""
    return "f" if dtype.kind == "V" and is_bfloat16(dtype.type) else dtype.kind


def is_numeric(dtype: DType) -> bool:
    """Whether it is a type of number that kernels have, in either byte order."""
    return kind_of(dtype) in "biufc" and dtype.char not in "gG"


def _names_bfloat16(value: object) -> bool:
    return is_bfloat16(value.type if isinstance(value, np.dtype) else value)


def finfo(dtype: Any) -> Any:
    """As `numpy.finfo`, also for bfloat16."""
    own = dtype.dtype if isinstance(dtype, Array) else dtype
    return (sys.modules["ml_dtypes"] if _names_bfloat16(own) else np).finfo(own)


def isdtype(dtype: Any, kind: Any) -> bool:
    """As `numpy.isdtype`. bfloat16 is "real floating"."""
    kinds = kind if isinstance(kind, tuple) else (kind,)
    if not _names_bfloat16(dtype):
        return np.isdtype(dtype, tuple(each for each in kinds if not _names_bfloat16(each)))
    return any(np.isdtype(np.float16, each) if isinstance(each, str) else _names_bfloat16(each) for each in kinds)


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> bool:
    """As `numpy.issubdtype`. bfloat16 is under `floating`."""
    is_ours = is_bfloat16(arg1 if isinstance(arg1, type) else np.dtype(arg1).type)
    return np.issubdtype(arg1, arg2) or (is_ours and np.issubdtype(np.floating, arg2))
