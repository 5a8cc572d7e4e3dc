"""Finds the plan for a call of a block, in a tree of the questions that earlier traces asked."""

import ast
import contextlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import syntax
from .graph import Input, Node, UntraceableError, base_of
from .grouping import launches_for
from .plan import Outcome, Plan
from .questions import Question, Values
from .tracing import RESULT, Tracer, exported

_CALLS_PER_TRACE = 32
"""A trace takes about as long as this many calls. A block whose shapes never repeat is traced only that often."""
_FREE_TRACES = 64
_MOST_TRACES = 1024

# An operation that NumPy would refuse raises one of the others here, and again when its statement runs.
_UNTRACEABLE = (UntraceableError, ArithmeticError, IndexError, TypeError, ValueError, RecursionError)


@dataclass
class _Branch:
    """Each answer leads to another question, to a plan, or if the block cannot be traced, to False."""

    question: Question
    outcomes: dict[Hashable, Any] = field(default_factory=dict)


class Block:
    """`live` has the variables that may be read after the last statement."""

    def __init__(self, statements: list[ast.stmt], inputs: list[str], live: set[str]) -> None:
        self._statements, self._inputs, self._live = statements, inputs, live
        self._root: _Branch | None = None
        self._traces, self._credit = 0, _FREE_TRACES * _CALLS_PER_TRACE

    def run(self, *inputs: Any) -> Outcome:
        """Runs as many of the first statements as can be traced, which may be none."""
        values = list(inputs)
        found: Any = self._root
        self._credit += 1
        while type(found) is _Branch:
            ask, args = found.question
            found = found.outcomes.get(ask(values, *args))
        if found is None and self._credit >= _CALLS_PER_TRACE:
            found = self._trace(values := list(inputs))
        return found.run(values) if found else (0, {})

    def value(self, *inputs: Any) -> tuple[Any] | None:
        """For a block that is one `return` statement."""
        count, variables = self.run(*inputs)
        return (variables[RESULT],) if count else None

    def _trace(self, values: Values) -> Plan | bool:
        self._traces += 1
        self._credit = min(self._credit, _FREE_TRACES * _CALLS_PER_TRACE) - _CALLS_PER_TRACE
        if self._traces % _MOST_TRACES == 0:
            self._root = None
        tracer = Tracer(self._inputs, values)
        states = []
        with contextlib.suppress(*_UNTRACEABLE):
            for statement in self._statements:
                tracer.run(statement)
                states.append((dict(tracer.variables), tracer.write))
        outcome: Plan | bool = False
        while states and not outcome:
            count, (variables, write) = len(states), states.pop()
            if (results := self._results(count, variables)) is not None:
                bases = map(base_of, _nodes(tuple(results.values())))
                launches = launches_for([base for base in bases if not isinstance(base, Input)], write, tracer.ask)
                outcome = Plan(len(values), launches, count, results)
        self._remember(tracer.path, outcome)
        return outcome

    def _results(self, count: int, variables: dict[str, Any]) -> dict[str, Any] | None:
        """The variables that must be set after so many statements. None if a plan cannot make one of them."""
        done, rest = self._statements[:count], self._statements[count:]
        names = syntax.assigned(done) & (self._live | {name.id for name in syntax.inputs(rest)})
        try:
            return {name: exported(variables[name]) for name in sorted(names | ({RESULT} & variables.keys()))}
        except UntraceableError:
            return None

    def _remember(self, path: list[tuple[Question, Hashable]], outcome: Plan | bool) -> None:
        top: dict[Hashable, Any] = {None: self._root}
        answer: Hashable = None
        outcomes = top
        for question, following in path:
            branch = outcomes.get(answer)
            # The same answers lead to another question only if a class has been changed.
            if type(branch) is not _Branch or branch.question != question:
                branch = outcomes[answer] = _Branch(question)
            outcomes, answer = branch.outcomes, following
        outcomes[answer] = outcome
        self._root = top[None]


def _nodes(value: Any) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif type(value) is tuple:
        for item in value:
            yield from _nodes(item)
