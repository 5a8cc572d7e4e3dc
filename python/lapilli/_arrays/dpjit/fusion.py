"""What a rewritten function calls in place of operators and calls, so that array operations wait to be fused."""

import operator
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._language.operators import ELEMENTWISE
from .. import loops, ufuncs
from ..array import ndarray
from ..expression import Expression, computed
from ..methods import is_foreign, squares_bools
from ..vectorize import Vectorized

_UFUNCS = {each.function.__name__: each.ufunc for each in ELEMENTWISE.values()}


def _may_fuse(operands: tuple[Any, ...]) -> bool:
    array = ufuncs.first_array(operands)
    return array is not None and not array._is_simulated and not any(map(is_foreign, operands))


def _lazy_call(function: Any, args: tuple[Any, ...]) -> Expression | None:
    if not _may_fuse(args):
        return None
    ufunc = np.absolute if function is abs else function.ufunc if isinstance(function, ufuncs.Ufunc) else function
    if isinstance(ufunc, np.ufunc) and ufunc in loops.UFUNCS and len(args) == ufunc.nin:
        return ufuncs.lazily(ufunc, *ufuncs.prepared(args))
    if isinstance(function, Vectorized):
        return function.lazily(*args)
    if len(args) == 3 and (function is np.where or function is ufuncs.where):
        return ufuncs.choice(*args)
    if len(args) == 3 and (function is np.clip or function is ufuncs.clip):
        return ufuncs.clipped(*args)
    return None


class Fusion:
    """One for each call of the function. An expression that it gives out is used once, within the same statement."""

    def __init__(self) -> None:
        self._waiting: list[Expression] = []

    def _take(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        self._waiting = [other for other in self._waiting if all(other is not operand for operand in operands)]
        return tuple(
            each.operands[0] if type(each) is Expression and each.function is _done else each for each in operands
        )

    def _give(self, expression: Expression) -> Expression:
        self._waiting.append(expression)
        return expression

    def value(self, operand: Any) -> Any:
        (taken,) = self._take((operand,))
        return ufuncs.into(None, taken) if type(operand) is Expression else taken

    def operate(self, name: str, *operands: Any) -> Any:
        operands = self._take(operands)
        if _may_fuse(operands) and not (
            name == "pow" and squares_bools(getattr(operands[0], "dtype", None), operands[1])
        ):
            return self._give(ufuncs.lazily(_UFUNCS[name], *ufuncs.prepared(operands)))
        function = getattr(operator, name)
        return (self.flushed(function) if any(map(is_foreign, operands)) else function)(*map(computed, operands))

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        args = self._take(args)
        if not keywords and (expression := _lazy_call(function, args)) is not None:
            return self._give(expression)
        return self.flushed(function)(*map(computed, args), **keywords)

    def flushed(self, value: Any) -> Any:
        """Computes the earlier parts of the statement, since code is about to run that may write to their operands."""
        while self._waiting:
            waiting = self._waiting.pop()
            waiting.function, waiting.operands = _done, (waiting.compute(),)
        return value

    def holder(self, value: Any, attribute: str) -> Any:
        """An object whose attribute or special method is about to be used, which may run the user's code."""
        if not self._waiting or isinstance(value, ndarray):
            return value
        member = getattr(type(value), attribute, None) or getattr(type(value), "__getattr__", None)
        runs_code = isinstance(member, property | types.FunctionType) or isinstance(value, Iterator)
        return self.flushed(value) if runs_code else value

    def update(self, name: str, target: Any, operand: Any) -> Any:
        """An augmented assignment to a variable."""
        (operand,) = self._take((operand,))
        return getattr(operator, f"i{name.rstrip('_')}")(
            target, operand if isinstance(target, ndarray) else computed(operand)
        )

    def target(self, container: Any) -> "_Target":
        return _Target(self, container)


def _done(result: Any) -> Any:
    """The function of an expression that has been computed, whose only operand is its result."""
    return result


class _Target:
    """Stands for the container on the left of an assignment. An array takes an expression with no copy in between."""

    def __init__(self, fusion: Fusion, container: Any) -> None:
        self._fusion, self._container = fusion, container

    def __setitem__(self, key: Any, value: Any) -> None:
        (value,) = self._fusion._take((value,))
        self._container[key] = value if isinstance(self._container, ndarray) else computed(value)
