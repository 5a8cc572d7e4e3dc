"""`@dpjit`: a host function whose `prange` loops are kernels, and whose array expressions are fused.

The function still runs in CPython. `rewrite` changes its tree, and the changed code calls `loops` for a `prange` loop and
`blocks` for a run of array statements. Where a statement is more than that, `fusion` still joins its element-wise parts.
"""

import functools
import types
from typing import Any

from ..._jit.decorators import accept
from ..._jit.options import checked_options
from ..._language.builtins import builtin
from ..._language.errors import CompileError, stands_alone
from ..._language.reload import Decorated
from ..._language.source.lookup import NoSourceError
from .rewrite import rewritten


@builtin("builtins.range")
def prange(*bounds: int) -> range:
    """In a `@dpjit` function, a loop whose iterations are work-items. Anywhere else it is `range`."""
    return range(*bounds)


class Compiled(Decorated):
    """`py_func` is the function as it was written."""

    __slots__ = ("_rewritten", "options", "py_func")

    def __init__(self, function: types.FunctionType, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self.options = function, options
        self._rewritten: tuple[types.CodeType, types.FunctionType] | None = None

    @property
    def _function(self) -> types.FunctionType:
        """The rewritten function. It follows the code and the defaults of `py_func`, which a reload replaces."""
        original = self.py_func
        if self._rewritten is None or self._rewritten[0] is not original.__code__:
            try:
                self._rewritten = original.__code__, rewritten(original, self.options)
            except NoSourceError as problem:
                raise CompileError(str(problem)) from None
        function = self._rewritten[1]
        function.__defaults__, function.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
        return function

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        try:
            return self._function(*args, **keywords)
        except UnboundLocalError as error:
            if not stands_alone(error):
                error.add_note("A variable that a `prange` loop assigns is unset after it, unless it is a reduction.")
            raise

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


def dpjit(function: Any = None, /, **options: Any) -> Any:
    """Runs a function's `prange` loops as kernels, and fuses its array statements into few kernels.

    A variable that a loop changes only by `+=`, `-=`, `*=`, `min` or `max` is a reduction. It takes the options that
    `kernel` does.
    """
    # Every `prange` is parallel, so Numba's option says nothing here.
    options = checked_options({name: value for name, value in options.items() if name != "parallel"})

    def decorate(function: Any) -> Compiled:
        if not isinstance(function, types.FunctionType):
            raise TypeError(f"`dpjit` takes a function written in Python, not {type(function).__name__}")
        return Compiled(accept(function), options)

    return decorate if function is None else decorate(function)
