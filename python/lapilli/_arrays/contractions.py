"""Sums of products over any axes, which are all arranged as `matmul`, and the cross product."""

import itertools
import math
import operator
import string
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from .array import ndarray
from .dispatch import implements
from .products import matmul, matmul_unwidened
from .shapes import moveaxis, stack, together
from .ufuncs import call, check_cast, common_type, dtype_of_out, in_order, into

Label = str | int
"""A letter, or for an axis under `...`, its negative position there."""


class _Term(NamedTuple):
    array: Any
    labels: list[Label]

    def extents(self, labels: list[Label]) -> list[int]:
        return [self.array.shape[self.labels.index(label)] for label in labels]

    def arranged(self, *groups: list[Label]) -> Any:
        """An axis for each group of labels."""
        moved = self.array.transpose([self.labels.index(label) for group in groups for label in group])
        return moved.reshape([math.prod(self.extents(group)) for group in groups])

    def summed(self, kept: set[Label]) -> "_Term":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        total = self.array.sum(axes, self.array.dtype) if axes else self.array
        return _Term(total, [label for label in self.labels if label in kept])


def _contracted(a: _Term, b: _Term, kept: set[Label]) -> _Term:
    a, b = a.summed(kept | set(b.labels)), b.summed(kept | set(a.labels))
    common = [label for label in a.labels if label in b.labels]
    batch, inner = [label for label in common if label in kept], [label for label in common if label not in kept]
    rows, columns = ([label for label in term.labels if label not in common] for term in (a, b))
    left, right = a.arranged(batch, rows, inner), b.arranged(batch, inner, columns)
    product = matmul_unwidened(left, right) if inner else left * right
    return _Term(product.reshape(a.extents(batch + rows) + b.extents(columns)), batch + rows + columns)


def _spelled(args: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and the operands, also if each operand is followed by a list of its axes."""
    if isinstance(args[0], str):
        return args[0].replace(" ", ""), args[1:]

    def letters(axes: Any) -> str:
        alphabet = string.ascii_uppercase + string.ascii_lowercase
        if any(axis is not Ellipsis and not 0 <= axis < len(alphabet) for axis in axes):
            raise ValueError(f"a subscript must be in the range [0, {len(alphabet)})")
        return "".join("..." if axis is Ellipsis else alphabet[axis] for axis in axes)

    result = f"->{letters(args[-1])}" if len(args) % 2 else ""
    return ",".join(map(letters, args[1::2])) + result, args[: len(args) - 1 : 2]


def _labels(subscripts: str, unnamed: int) -> list[Label]:
    before, ellipsis, after = subscripts.partition("...")
    if not set(before + after) <= set(string.ascii_letters) or unnamed < 0 or (unnamed and not ellipsis):
        raise ValueError(f"the subscripts {subscripts!r} are not letters, one for each axis or with `...` for the rest")
    return [*before, *range(-unnamed, 0), *after]


def _diagonal(array: ndarray, labels: list[Label], extents: dict[Label, int]) -> _Term:
    """A view in which each label names one axis. An axis that broadcasts is dropped."""
    own: dict[Label, int] = {}
    strides: Counter[Label] = Counter()
    for label, extent, stride in zip(labels, array.shape, array.strides, strict=True):
        if own.setdefault(label, extent) != extent or extent not in (1, extents[label]):
            raise ValueError(f"the axes with subscript {label!r} have different lengths")
        if extent == extents[label]:
            strides[label] += stride
    shape = [extents[label] for label in strides]
    return _Term(
        ndarray(array._memory, array._offset, shape, list(strides.values()), array.dtype, array._writable),
        list(strides),
    )


def _parsed(subscripts: str, arrays: list[ndarray]) -> tuple[list[_Term], list[Label], dict[Label, int]]:
    inputs, arrow, output = subscripts.partition("->")
    if len(parts := inputs.split(",")) != len(arrays):
        raise ValueError(f"the subscripts name {len(parts)} operands, and there are {len(arrays)}")
    unnamed = [array.ndim - len(part.replace("...", "")) for part, array in zip(parts, arrays, strict=True)]
    labels = list(map(_labels, parts, unnamed))
    extents: dict[Label, int] = {}
    for own, array in zip(labels, arrays, strict=True):
        extents |= {label: extent for label, extent in zip(own, array.shape, strict=True) if extents.get(label, 1) == 1}
    once = sorted(letter for letter, count in Counter(inputs).items() if count == 1 and letter.isalpha())
    result = _labels(output if arrow else "..." + "".join(once), max(unnamed))
    if len(set(result)) < len(result) or not set(result) <= extents.keys():
        raise ValueError("each subscript of the result must appear once there, and in an operand")
    return [_diagonal(array, own, extents) for array, own in zip(arrays, labels, strict=True)], result, extents


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Any:
    """As `numpy.einsum`, on a device. Whatever `optimize` says, the pair with the smallest result is contracted first."""
    subscripts, given = _spelled(operands)
    arrays = together(given)
    terms, result, extents = _parsed(subscripts, arrays)
    dtype = common_type(*arrays, *[] if out is None else [dtype_of_out(out)]) if dtype is None else np.dtype(dtype)
    for term in terms:
        check_cast(term.array.dtype, dtype, casting)
    terms = [_Term(term.array.astype(dtype, copy=False), term.labels) for term in terms]

    def kept(pair: tuple[int, ...]) -> set[Label]:
        needed = set(result).union(*(term.labels for at, term in enumerate(terms) if at not in pair))
        return needed & {label for at in pair for label in terms[at].labels}

    while len(terms) > 1:
        pairs = itertools.combinations(range(len(terms)), 2)
        first, second = pair = min(pairs, key=lambda pair: math.prod(extents[label] for label in kept(pair)))
        terms[first] = _contracted(terms[first], terms[second], kept(pair))
        del terms[second]
    value = terms[0].summed(set(result)).arranged(*([label] for label in result))
    if order == "K" and len(arrays) > 1 and not any(array._is_row_major for array in arrays):
        order = "A"
    # With no axes, it is a scalar, which must not share the memory of an operand.
    return into(out, in_order(value, order, tuple(arrays)) if result else value.copy(), casting)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right = together((a, b))
    ours, theirs = axes if np.iterable(axes) else (range(-operator.index(axes), 0), range(axes))
    ours, theirs = normalize_axis_tuple(ours, left.ndim), normalize_axis_tuple(theirs, right.ndim)
    if [left.shape[axis] for axis in ours] != [right.shape[axis] for axis in theirs]:
        raise ValueError(f"shapes {left.shape} and {right.shape} do not match in the axes that are summed")
    first: list[Label] = list(range(left.ndim))
    second: list[Label] = [
        ours[theirs.index(axis)] if axis in theirs else left.ndim + axis for axis in range(right.ndim)
    ]
    return _contracted(_Term(left, first), _Term(right, second), set(first) ^ set(second)).array


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    left, right = together((a, b))
    return into(None, tensordot(left, right, (-1, -1))) if left.ndim and right.ndim else left * right


@implements(np.vecdot)
def vecdot(
    x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, dtype: DTypeLike | None = None, casting: Any = "same_kind"
) -> Any:
    left, right = (moveaxis(array, axis, -1) for array in together((x1, x2)))
    products = matmul(left.conj()[..., None, :], right[..., None], dtype=dtype, casting=casting)
    return into(out, products[..., 0, 0], casting)


@implements(np.cross)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    """As `numpy.cross`, on a device, for vectors of three elements."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    u, v = (moveaxis(array, along, 0) for array, along in zip(together((a, b)), (axisa, axisb), strict=True))
    if len(u) != 3 or len(v) != 3:
        raise ValueError("a cross product needs vectors of three elements")
    terms = [(u[i, ...] * v[j, ...], u[j, ...] * v[i, ...]) for i, j in ((1, 2), (2, 0), (0, 1))]
    return stack([call(np.subtract, *pair) for pair in terms], axisc)
