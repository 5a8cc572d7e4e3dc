"""Scalar types for signatures in Numba's spelling: `int64[::1]` is an array, and `int32(int32)` a signature.

Each also serves as a dtype, and converts a number. `lapilli.int64` and its like are NumPy's types, which take no index.
"""

from ._language.declarations import TypeName as _TypeName, type_name as _named

void = none = _named("void")
boolean = bool_ = b1 = _named("bool")
int8 = i1 = _named("int8")
int16 = i2 = _named("int16")
int32 = i4 = intc = _named("int32")
int64 = i8 = intp = _named("int64")
uint8 = u1 = _named("uint8")
uint16 = u2 = _named("uint16")
uint32 = u4 = uintc = _named("uint32")
uint64 = u8 = uintp = _named("uint64")
float16 = f2 = _named("float16")
float32 = f4 = float_ = _named("float32")
float64 = f8 = double = _named("float64")
complex64 = c8 = _named("complex64")
complex128 = c16 = _named("complex128")


def __getattr__(name: str) -> _TypeName:
    """`bfloat16` is made on first use, since it loads another package."""
    if name != "bfloat16":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _named(name)
