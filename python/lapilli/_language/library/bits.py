"""Counts and moves the bits of an integer of any width. Each count is an int32."""

import numpy as np

from .intrinsics import count_ones, highest_bit, reverse_word
from .precision import Number, leading_bit


def _width(x: Number) -> int:
    return 8 * int(x.dtype.itemsize)


def _unsigned(x: Number) -> Number:
    """The same bits in a uint32 or a uint64."""
    return np.uint64(x) if _width(x) == 64 else np.uint32(x) & (1 << _width(x)) - 1


def _length(bits: Number) -> Number:
    return (leading_bit(bits) if _width(bits) == 64 else highest_bit(bits)) + 1


def _ones(bits: Number) -> Number:
    low = count_ones(np.uint32(bits))
    return low + count_ones(np.uint32(bits >> 32)) if _width(bits) == 64 else low


def bit_count(x: Number) -> Number:
    return _ones(_unsigned(abs(x)))


def bit_length(x: Number) -> Number:
    return _length(_unsigned(abs(x)))


def clz(x: Number) -> Number:
    return _width(x) - _length(_unsigned(x))


def ctz(x: Number) -> Number:
    return _ones(_unsigned(~x & x - 1))


def bit_reverse(x: Number) -> Number:
    low = reverse_word(np.uint32(x))
    if _width(x) == 64:
        return x.dtype.type(np.uint64(low) << 32 | reverse_word(np.uint32(x >> 32)))
    return x.dtype.type(low >> 32 - _width(x))


def mul_high(a: Number, b: Number) -> Number:
    """The operands have one type."""
    kind, is_signed = a.dtype.type, a.dtype.kind == "i"
    if _width(a) < 64:
        wide = np.int64 if is_signed else np.uint64
        return kind(wide(a) * wide(b) >> _width(a))
    x, y = np.uint64(a), np.uint64(b)
    x_low, x_high, y_low, y_high = x & 0xFFFF_FFFF, x >> 32, y & 0xFFFF_FFFF, y >> 32
    middle = x_high * y_low + (x_low * y_low >> 32)
    high = kind(x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & 0xFFFF_FFFF) >> 32))
    # A negative operand was taken for 2**64 more than it is, which added the other operand to the high half.
    return high - (a >> 63 & b) - (b >> 63 & a) if is_signed else high
