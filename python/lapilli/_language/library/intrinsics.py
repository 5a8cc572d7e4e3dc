"""Machine operations, which only the compiler implements. They check nothing, and have the driver's accuracy."""

from collections.abc import Callable
from typing import Any

from ..builtins import builtin


def _intrinsic(name: str) -> Callable[..., Any]:
    def only_compiled(*args: Any) -> Any:
        raise RuntimeError(f"`{name}` exists only in compiled code")

    return builtin(f"intrinsic.{name}")(only_compiled)


has_feature = _intrinsic("has_feature")
fail = _intrinsic("fail")
refuse = _intrinsic("refuse")
opaque = _intrinsic("opaque")
likely = _intrinsic("likely")
unpack_half = _intrinsic("unpack_half")
pack_half = _intrinsic("pack_half")
make_complex = _intrinsic("make_complex")
to_bits = _intrinsic("to_bits")
from_bits = _intrinsic("from_bits")
to_int32 = _intrinsic("to_int32")
to_int64 = _intrinsic("to_int64")
shift_left = _intrinsic("shift_left")
shift_right = _intrinsic("shift_right")
int_divide = _intrinsic("int_divide")
int_modulo = _intrinsic("int_modulo")
highest_bit = _intrinsic("highest_bit")
count_ones = _intrinsic("count_ones")
reverse_word = _intrinsic("reverse_word")
fma = _intrinsic("fma")
mul_add = _intrinsic("fmuladd")
divide = _intrinsic("divide")
sqrt = _intrinsic("sqrt")
rsqrt = _intrinsic("rsqrt")
power = _intrinsic("pow")
try_matrix_unit = _intrinsic("try_matrix_unit")
