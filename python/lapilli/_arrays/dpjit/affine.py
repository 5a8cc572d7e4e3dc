"""Affine functions of bounded integer variables, and the test of whether two iterations can give them one value."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Variable:
    """An integer from 0 to `last`."""

    last: int
    is_invariant: bool = False
    """Whether it has the same value in every iteration."""


@dataclass(frozen=True)
class Affine:
    """A constant plus multiples of variables. Its value is from `low` to `high`, which the terms need not imply."""

    constant: int
    terms: frozenset[tuple[Variable, int]]
    low: int
    high: int

    @staticmethod
    def of(constant: int) -> "Affine":
        return Affine(constant, frozenset(), constant, constant)

    @staticmethod
    def below(count: int) -> "Affine":
        """A new variable that takes the values of `range(count)`."""
        return Affine(0, frozenset({(Variable(count - 1), 1)}), 0, count - 1) if count > 1 else Affine.of(0)

    @staticmethod
    def invariant() -> "Affine":
        """A new integer that is unknown, but the same in every iteration. The bounds leave room for some arithmetic."""
        return Affine(-(2**60), frozenset({(Variable(2**61, is_invariant=True), 1)}), -(2**60), 2**60)

    @property
    def variables(self) -> set[Variable]:
        return {variable for variable, _ in self.terms}

    def within(self, low: int, high: int) -> "Affine":
        return Affine(self.constant, self.terms, max(low, self.low), min(high, self.high))

    def __add__(self, other: "Affine") -> "Affine":
        factors = dict(self.terms)
        for variable, factor in other.terms:
            factors[variable] = factors.get(variable, 0) + factor
        terms = frozenset(term for term in factors.items() if term[1])
        constant, spans = self.constant + other.constant, [factor * variable.last for variable, factor in terms]
        low, high = constant + sum(min(span, 0) for span in spans), constant + sum(max(span, 0) for span in spans)
        return Affine(constant, terms, max(low, self.low + other.low), min(high, self.high + other.high))

    def __mul__(self, scale: int) -> "Affine":
        terms = frozenset((variable, factor * scale) for variable, factor in self.terms if scale)
        return Affine(self.constant * scale, terms, *sorted((self.low * scale, self.high * scale)))

    def __sub__(self, other: "Affine") -> "Affine":
        return self + other * -1


Equation = tuple[Affine, Affine]
"""Says that the first function has the value in one iteration that the second has in another."""


def lesser(a: Affine, b: Affine) -> Affine:
    """`min(a, b)`, as the operand that varies less an unknown amount."""
    a, b = (a, b) if a.terms else (b, a)
    return (a - Affine.below((a - b).high + 1)).within(min(a.low, b.low), min(a.high, b.high))


def can_hold_between_iterations(equations: list[Equation], counters: set[Variable]) -> bool:
    """Whether the equations may all hold for two iterations that differ in some counter. False is a proof."""
    equations = [*equations, *_differences(equations)]
    if any(_has_no_solution(*equation) for equation in equations):
        return False
    equal = {variable for side, _ in equations for variable in side.variables if variable.is_invariant}
    while not counters <= equal:
        found = {variable for equation in equations for variable in _forced_equal(*equation, equal)}
        if not found:
            return True
        equal |= found
    return False


def _differences(equations: list[Equation]) -> Iterable[Equation]:
    """Further equations that follow from pairs of these. They tell `d[i, j]` from `d[j, i]` in a triangular loop."""
    for (a, b), (c, d) in itertools.combinations(equations, 2):
        left, right = a - c, b - d
        yield left, right
        if max(left.low, right.low) == min(left.high, right.high) == 0:
            yield from ((a, d), (c, b))


def _has_no_solution(a: Affine, b: Affine) -> bool:
    """The bounds test and the GCD test."""
    divisor = math.gcd(*(factor for _, factor in (*a.terms, *b.terms)))
    return a.high < b.low or b.high < a.low or (divisor > 1 and (a.constant - b.constant) % divisor != 0)


def _forced_equal(a: Affine, b: Affine, equal: set[Variable]) -> Iterable[Variable]:
    """The further variables that have one value in both iterations if `a == b`.

    Such a variable is a digit of a mixed-radix number: the smaller terms cannot make up for one step of it, and the
    larger terms move in steps that exceed its whole range.
    """
    common = a.terms & b.terms
    # Each term of `a - b` is a variable, a factor, and the least and greatest values that the factor multiplies.
    terms = [(each, factor, -each.last, each.last) for each, factor in common if each not in equal]
    terms += [(each, factor, 0, each.last) for each, factor in a.terms - common]
    terms += [(each, -factor, 0, each.last) for each, factor in b.terms - common]
    for variable, own in common:
        if variable in equal:
            continue
        low = high = a.constant - b.constant
        step = 0
        for other, factor, least, greatest in terms:
            if other is not variable and abs(factor) > abs(own):
                step = math.gcd(step, factor)
            elif other is not variable:
                low, high = low + min(factor * least, factor * greatest), high + max(factor * least, factor * greatest)
        slack = max(-low, high)
        if slack < abs(own) and (step == 0 or step > abs(own) * variable.last + slack):
            yield variable
