"""Finds the plan for a call of a block, in a tree of the questions that earlier traces asked."""

import ast
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .graph import Input, Node, UntraceableError, base_of
from .grouping import launches_for
from .plan import Plan
from .questions import Question, Values
from .tracing import Tracer, exported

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
    def __init__(self, statements: list[ast.stmt], inputs: list[str], outputs: list[str]) -> None:
        self._statements, self._inputs, self._outputs = statements, inputs, outputs
        self._root: _Branch | None = None
        self._traces, self._credit = 0, _FREE_TRACES * _CALLS_PER_TRACE

    def run(self, *inputs: Any) -> tuple[Any, ...] | None:
        """Gives the values of the outputs, or None, having done nothing, if the statements must run as written."""
        values = list(inputs)
        found: Any = self._root
        self._credit += 1
        while type(found) is _Branch:
            ask, args = found.question
            found = found.outcomes.get(ask(values, *args))
        if found is None and self._credit >= _CALLS_PER_TRACE:
            found = self._trace(values := list(inputs))
        return found.run(values) if found else None

    def _trace(self, values: Values) -> Plan | bool:
        self._traces += 1
        self._credit = min(self._credit, _FREE_TRACES * _CALLS_PER_TRACE) - _CALLS_PER_TRACE
        if self._traces % _MOST_TRACES == 0:
            self._root = None
        tracer = Tracer(self._inputs, values)
        outcome: Plan | bool = False
        try:
            for statement in self._statements:
                tracer.run(statement)
            results = tuple(exported(tracer.variables[name]) for name in self._outputs)
        except _UNTRACEABLE:
            pass
        else:
            computed = [base for node in _nodes(results) if not isinstance(base := base_of(node), Input)]
            launches = launches_for(computed, tracer.write, tracer.ask)
            outcome = Plan(len(values), launches, results)
        self._remember(tracer.path, outcome)
        return outcome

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
