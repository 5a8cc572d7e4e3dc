"""The ufuncs under their public names."""

import numpy as np

from .ufuncs import ufunc_of

absolute = ufunc_of(np.absolute)
add = ufunc_of(np.add)
arccos = ufunc_of(np.arccos)
arccosh = ufunc_of(np.arccosh)
arcsin = ufunc_of(np.arcsin)
arcsinh = ufunc_of(np.arcsinh)
arctan = ufunc_of(np.arctan)
arctan2 = ufunc_of(np.arctan2)
arctanh = ufunc_of(np.arctanh)
bitwise_and = ufunc_of(np.bitwise_and)
bitwise_or = ufunc_of(np.bitwise_or)
bitwise_xor = ufunc_of(np.bitwise_xor)
cbrt = ufunc_of(np.cbrt)
ceil = ufunc_of(np.ceil)
conjugate = ufunc_of(np.conjugate)
copysign = ufunc_of(np.copysign)
cos = ufunc_of(np.cos)
cosh = ufunc_of(np.cosh)
deg2rad = ufunc_of(np.deg2rad)
degrees = ufunc_of(np.degrees)
divide = ufunc_of(np.divide)
divmod = ufunc_of(np.divmod)
equal = ufunc_of(np.equal)
exp = ufunc_of(np.exp)
exp2 = ufunc_of(np.exp2)
expm1 = ufunc_of(np.expm1)
fabs = ufunc_of(np.fabs)
float_power = ufunc_of(np.float_power)
floor = ufunc_of(np.floor)
floor_divide = ufunc_of(np.floor_divide)
fmax = ufunc_of(np.fmax)
fmin = ufunc_of(np.fmin)
fmod = ufunc_of(np.fmod)
gcd = ufunc_of(np.gcd)
greater = ufunc_of(np.greater)
greater_equal = ufunc_of(np.greater_equal)
heaviside = ufunc_of(np.heaviside)
hypot = ufunc_of(np.hypot)
invert = ufunc_of(np.invert)
isfinite = ufunc_of(np.isfinite)
isinf = ufunc_of(np.isinf)
isnan = ufunc_of(np.isnan)
lcm = ufunc_of(np.lcm)
ldexp = ufunc_of(np.ldexp)
left_shift = ufunc_of(np.left_shift)
less = ufunc_of(np.less)
less_equal = ufunc_of(np.less_equal)
log = ufunc_of(np.log)
log10 = ufunc_of(np.log10)
log1p = ufunc_of(np.log1p)
log2 = ufunc_of(np.log2)
logaddexp = ufunc_of(np.logaddexp)
logaddexp2 = ufunc_of(np.logaddexp2)
logical_and = ufunc_of(np.logical_and)
logical_not = ufunc_of(np.logical_not)
logical_or = ufunc_of(np.logical_or)
logical_xor = ufunc_of(np.logical_xor)
maximum = ufunc_of(np.maximum)
minimum = ufunc_of(np.minimum)
multiply = ufunc_of(np.multiply)
negative = ufunc_of(np.negative)
nextafter = ufunc_of(np.nextafter)
not_equal = ufunc_of(np.not_equal)
positive = ufunc_of(np.positive)
power = ufunc_of(np.power)
rad2deg = ufunc_of(np.rad2deg)
radians = ufunc_of(np.radians)
reciprocal = ufunc_of(np.reciprocal)
remainder = ufunc_of(np.remainder)
right_shift = ufunc_of(np.right_shift)
rint = ufunc_of(np.rint)
sign = ufunc_of(np.sign)
signbit = ufunc_of(np.signbit)
sin = ufunc_of(np.sin)
sinh = ufunc_of(np.sinh)
sqrt = ufunc_of(np.sqrt)
square = ufunc_of(np.square)
subtract = ufunc_of(np.subtract)
tan = ufunc_of(np.tan)
tanh = ufunc_of(np.tanh)
trunc = ufunc_of(np.trunc)

abs = absolute
conj = conjugate
mod = remainder
true_divide = divide
pow = power
bitwise_not = invert

__all__ = [
    "abs",
    "absolute",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "cbrt",
    "ceil",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "divide",
    "divmod",
    "equal",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "gcd",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "lcm",
    "ldexp",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "rad2deg",
    "radians",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
]
