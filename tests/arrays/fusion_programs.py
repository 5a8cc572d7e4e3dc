"""Seeded random programs of array statements, for comparing `@dpjit` with NumPy.

Each statement is tried on the host as it is written, and dropped if NumPy refuses it. The data are small whole numbers, so
most values are exact. One that may be rounded is never compared, cast or multiplied, which keeps its error small.
"""

import math
import warnings

import numpy as np

from random_arrays import DTYPES, Source

_LENGTHS = [1, 2, 3, 4, 5, 8, 9, 16, 31, 64, 100, 257, 1024, 3000, 70_001]
_LARGEST = 150_000
_LARGEST_VALUE = 1000


class Program:
    def __init__(self, seed):
        self._source = source = Source(seed)
        self._pick = source.pick
        shape = [1]
        while not 1 < math.prod(shape) <= _LARGEST:
            shape = [source.pick(_LENGTHS) for _ in range(source.pick([1, 2, 2, 2, 3, 3, 4]))]
        dtype = source.pick([np.float32, np.float32, *DTYPES])
        shapes = {"a": shape, "b": shape, "c": source.broadcastable(shape)}
        self.pairs = {name: self._pair(tuple(own), source.pick([dtype, dtype, None])) for name, own in shapes.items()}
        self._values = {"xp": np, "k": 2} | {name: host.copy() for name, (host, _) in self.pairs.items()}
        self._names, self.rounded, self.lines = [*self.pairs], set(), []
        count = source.pick([2, 4, 6, 9])
        while len(self.lines) < count:
            self._try(*self._statement())
        results = {self._names[-1], *(self._pick(self._names) for _ in range(self._pick([0, 0, 1, 3])))}
        self.results = sorted(results)
        self.text = "\n    ".join(["def f(xp, a, b, c, k):", *self.lines, f"return {', '.join(self.results)},"])
        self.dtypes = {self._values[name].dtype for name in self._names}

    def _pair(self, shape, dtype):
        host, device = self._source.pair(shape, dtype, is_tame=True)
        return (host.copy(), device.copy()) if self._pick([True, False]) else (host, device)

    def _name(self, is_exact=False):
        recent = [*self._names, *self._names[-2:] * 3]
        return self._pick([name for name in recent if not (is_exact and name in self.rounded)])

    def _key(self, name):
        parts = [":", ":", ":", "1:", ":-1", "::-1", "::2", "k:", "0", "-1", "k", "None, :"]
        return ", ".join([*(self._pick(parts) for _ in range(self._values[name].ndim)), "..."])

    def _reduction(self, x, exact):
        ndim = self._values[x].ndim
        axis = self._pick([None, -1, -1, -1, 0, 0, ndim // 2, (0, -1), tuple(range(1, ndim))])
        name = self._pick(["sum", "sum", "max", "min", "mean", "var", "std", "any", "all", "prod"])
        operand = {"any": exact, "all": exact, "prod": f"xp.clip({exact}, -1, 1)", "var": exact, "std": exact}.get(
            name, x
        )
        call = self._pick([f"{operand}.{name}({axis}", f"xp.{name}({operand}, axis={axis}"])
        call += ", ddof=1" * (name in ("var", "std") and self._pick([True, False]))
        total = call + self._pick([")", ")[..., None]", ", keepdims=True)", ", keepdims=True)"])
        return self._pick([total, f"{x} - {total}", f"{exact} + {total}"])

    def _statement(self):
        """A line, and the variable that it makes if it makes one."""
        x, y, exact, other, new = self._name(), self._name(), self._name(True), self._name(True), f"t{len(self.lines)}"
        number, stage = self._pick(["k", "3", "0.5", "True", "np.float32(k)", "(k - 1)"]), self._pick(range(10))
        if stage < 4:
            return f"{new} = {self._reduction(x, exact)}", new
        if stage < 7:
            choices = [
                f"{x} + {y}",
                f"{x} - {y}",
                f"{exact} * {other}",
                f"{number} * {x}",
                f"abs({x})",
                f"({exact} + 0) ** 2",
            ]
            choices += [f"xp.maximum({x}, {y})", f"{exact} > {other}", f"xp.where({exact} > 0, {x}, {number})"]
            choices += [f"{exact}.astype('{self._pick(['i4', 'f4', 'f8', 'i1', '?'])}')", f"xp.tanh(abs({x}))"]
            return f"{new} = {self._pick(choices)}", new
        if stage < 9:
            choices = [f"{x}[{self._key(x)}]", f"{x}.T", f"{x}[1:] - {x}[:-1]", f"{x}[..., 2:] + {x}[..., :-2]"]
            choices += [f"{x}[..., None]", f"({x} + {y})[::-1]", f"({x} * 2).reshape(2, -1)", f"{x}[[0, -1]]"]
            return f"{new} = {self._pick(choices)}", new
        key = self._key(exact)
        choices = [f"{exact} += {other}", f"{exact}[{key}] -= {other}[{key}]", f"{exact}[...] = {other}[::-1] * k"]
        choices += [
            f"{exact}[1:] = {exact}[:-1] + 1",
            f"{exact} -= {other}.max(-1, keepdims=True)",
            f"xp.copyto({exact}, 1)",
        ]
        return self._pick(
            [choice for choice in choices if not any(name in choice for name in self.rounded)] or ["pass"]
        ), None

    def _try(self, line, new):
        """Runs the whole program again, since a write that is dropped may have changed any array."""
        values = {"xp": np, "np": np, "k": 2} | {name: host.copy("K") for name, (host, _) in self.pairs.items()}
        if "[..., None]" in line and new and self._would_be_large(line):
            return
        try:
            with warnings.catch_warnings(action="error"):
                exec("\n".join([*self.lines, line]), values)
        except (ArithmeticError, IndexError, MemoryError, TypeError, ValueError, Warning):
            return
        arrays = [values[name] for name in (*self._names, *[new] * bool(new))]
        if not all(0 < array.size <= _LARGEST and array.ndim < 6 for array in arrays):
            return
        if any(array.dtype.kind in "fc" and not abs(array).max() <= _LARGEST_VALUE for array in arrays):
            return
        self._values = values
        self.lines.append(line)
        if new:
            self._names.append(new)
            if any(word in line for word in ("mean", "var", "std", "abs", "0.5", *self.rounded)):
                self.rounded.add(new)

    def _would_be_large(self, line):
        """A column against a row could ask NumPy for gigabytes."""
        return max(max(self._values[name].shape, default=1) for name in self._names if name in line) > 3000
