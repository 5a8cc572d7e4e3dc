"""Expands the grammar's rules at random, and keeps track of what is in scope.

A rule is a function of a scope and a sort. It returns source text, or a template followed by its parts, or None if it
does not apply. A part that is a sort is expanded in turn.
"""

import collections
import itertools
import random
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .tree import INT, STATEMENT, Node, Sort, block, number, read_type

# Each program draws on a random subset of the features, which is known as swarm testing. An optimisation often applies
# only to a kernel that lacks most of them. These are the chances that a program has each.
FEATURES = {
    "branches": 0.4,
    "loops": 0.4,
    "reductions": 0.05,
    "jumps": 0.3,
    "guards": 0.25,
    "division": 0.3,
    "bits": 0.2,
    "math": 0.18,
    "casts": 0.2,
    "narrow": 0.08,
    "promotion": 0.1,
    "gathers": 0.25,
    "views": 0.2,
    "lines": 0.15,
    "tuples": 0.1,
    "helpers": 0.15,
    "captures": 0.12,
    "private": 0.07,
    "array expressions": 0.06,
    "run-time shapes": 0.01,
    "records": 0.05,
    "structs": 0.07,
    "random": 0.015,
    "group ids": 0.05,
    "barriers": 0.06,
    "subgroups": 0.04,
    "atomics": 0.08,
    "prints": 0.015,
}
# Some features bear on each other, and would seldom meet by chance. A program also has all those of one theme.
THEMES = {
    (): 8,
    ("loops", "reductions"): 1.5,
    ("loops", "reductions", "lines", "branches"): 2,
    ("loops", "reductions", "lines", "gathers"): 1,
    ("loops", "reductions", "records", "gathers"): 0.5,
    ("loops", "reductions", "subgroups", "gathers"): 1,
    ("loops", "jumps", "subgroups"): 1,
    ("loops", "jumps", "atomics"): 0.5,
    ("loops", "branches", "promotion", "captures"): 0.5,
    ("loops", "private"): 0.6,
    ("loops", "branches", "structs", "helpers"): 0.8,
    ("loops", "private", "array expressions"): 0.6,
    ("loops", "private", "helpers"): 0.8,
    ("array expressions", "helpers"): 0.8,
    ("array expressions", "views", "run-time shapes"): 0.4,
}
# A device may report the fault of any work-item, so a program is able to raise one class at most.
FAULTS = {
    None: 80,
    "IndexError": 11,
    "ZeroDivisionError": 4,
    "AssertionError": 2,
    "ValueError": 2,
    "UnboundLocalError": 1,
}
DTYPES = {
    "float32": 8,
    "int32": 6,
    "int64": 5,
    "float64": 3,
    **dict.fromkeys(["int8", "int16", "uint8", "uint16", "uint32", "uint64", "float16", "bfloat16", "bool"], 1),
    **dict.fromkeys(["complex64", "complex128"], 0.7),
}
NARROW = ["int8", "int16", "int32", "uint8", "uint16", "uint32"]


class Rule(NamedTuple):
    expand: object
    weight: float
    needs: frozenset
    is_leaf: bool
    writes: bool


_rules = collections.defaultdict(list)


def rule(kinds, weight, *needs, leaf=False, writes=False):
    """Adds a rule for some kinds of sort, in programs that have the needed features.

    A leaf ends the recursion. A rule that writes may change memory, and so is not used in a scope that only reads.
    """

    def register(expand):
        for kind in kinds.split():
            _rules[kind].append(Rule(expand, weight, frozenset(needs), leaf, writes))
        return expand

    return register


class NoRuleError(Exception):
    """Nothing of some sort can be written in this scope."""


class Variable(NamedTuple):
    name: str
    sort: Sort
    is_assignable: bool = True


class Parameter(NamedTuple):
    """An argument or a captured value. `launches.py` says what each role promises."""

    role: str
    dtype: object = None
    detail: object = None


class Writer(random.Random):
    """The choices that hold for a whole program, and the names that it has declared so far."""

    def __init__(self, seed):
        super().__init__(seed)
        self.fault = self.weighted(FAULTS)
        self.features = {name for name, chance in FEATURES.items() if self.random() < chance}
        self.features |= set(self.weighted(THEMES))
        # A load that is moved ahead of its check does harm only if an index from memory can be wild.
        if {"reductions", "gathers"} <= self.features and self.chance(0.3):
            self.fault = "IndexError"
        self.features.add(self.fault)
        self.axes = self.weighted({1: 7, 2: 3, 3: 0.6})
        self.is_sycl = self.chance(0.4)
        self.needs_groups = bool(self.features & {"group ids", "barriers", "subgroups"})
        self.has_groups = self.needs_groups or self.chance(0.35)
        self.dtypes = [self.weighted(DTYPES) for _ in range(self.weighted({1: 5, 2: 4, 3: 1}))]
        self.types = [read_type(dtype) for dtype in self.dtypes] * 2 + ["int"]
        # The parts of complex numbers need a type to be read as.
        if "complex64" in self.dtypes:
            self.types.append("float32")
        if "narrow" in self.features:
            self.types += self.sample(NARROW, 2) * 2
        # The length of the last axis of every private array.
        self.width = self.randint(2, 4)
        self.fields = {name: self.choice([*self.dtypes, "int64", self.weighted(DTYPES)]) for name in "xyz"}
        self.statements_left = self.weighted({1: 3, 2: 4, 3: 3, 4: 2, 6: 1.2, 9: 0.3, 14: 0.05})
        self.parameters, self.definitions, self.helpers = {}, {}, []
        self.ticket_sums = {}
        self._serials = collections.defaultdict(itertools.count)
        self._weights = {}

    def chance(self, probability):
        return self.random() < probability

    def weighted(self, weights):
        return self.choices(list(weights), weights.values())[0]

    def name(self, prefix):
        return f"{prefix}{next(self._serials[prefix])}"

    def parameter(self, prefix, role, dtype=None, detail=None, reuse=0.75):
        """The name of a parameter of this description, which is more often an existing one than a new one."""
        wanted = Parameter(role, dtype, detail)
        existing = [name for name, parameter in self.parameters.items() if parameter == wanted]
        if existing and self.chance(reuse):
            return self.choice(existing)
        name = self.name(prefix)
        self.parameters[name] = wanted
        return name

    def define(self, name, source):
        """Gives a name to a value at the top of the kernel."""
        self.definitions.setdefault(name, source)
        return name

    def any_number(self):
        return number(self.choice(self.types))

    def dtype_read_as(self, name):
        dtypes = [dtype for dtype in self.dtypes if read_type(dtype) == name]
        if not dtypes:
            raise NoRuleError
        return self.choice(dtypes)

    def rules(self, kind):
        """The rules that this program may use. It favours some and neglects others, which is more swarm testing."""
        if kind not in self._weights:
            enabled = [each for each in _rules[kind] if each.needs <= self.features]
            self._weights[kind] = {each: each.weight * self.choice([0.2, 1, 1, 1, 3]) for each in enabled}
        return self._weights[kind]


@dataclass
class Scope:
    """What the code at one point may use and do."""

    writer: Writer
    variables: list = field(default_factory=list)
    # How many more levels of expressions, of statements and of calls may be opened.
    depth: int = 2
    nesting: int = 3
    calls: int = 2
    # Whether the work-item is known to have an element in the arrays that have one for each.
    is_guarded: bool = True
    # Whether the whole group is certain to get here together.
    is_uniform: bool = False
    # Whether an expression must have no side effect, as when its text is repeated.
    is_pure: bool = False
    # Whether statements may change variables only, as in the loops that the compiler unrolls.
    only_reads: bool = False
    # The kind of rule that statements come from: "statement", or "change" for only those that change an array.
    statement_kind: str = "statement"
    allows_subgroups: bool = True
    # The counter of the innermost loop, if it can serve as an index.
    counter: Variable | None = None
    # Who may `break` or `continue`, and who may `return`: "anyone", "group" if all do so together, or None.
    breaks: str | None = None
    returns: str | None = "anyone"
    result: Sort | None = None
    # The shared array that is open between two barriers, as its name, its dtype and what may be done to it.
    shared: tuple | None = None

    def but(self, **changes):
        return replace(self, **changes)

    def inner(self, **changes):
        """The scope of a nested block, whose variables are not used after it."""
        return self.but(**{"variables": list(self.variables), "nesting": self.nesting - 1, **changes})

    def make(self, sort):
        is_statement = sort == STATEMENT
        levels = self.nesting if is_statement else self.depth
        weights = {
            each: weight
            for each, weight in self.writer.rules(self.statement_kind if is_statement else sort.kind).items()
            if (levels > 0 or each.is_leaf) and not (each.writes and self.only_reads)
        }
        below = self if is_statement else self.but(depth=self.depth - 1)
        while weights:
            chosen = self.writer.weighted(weights)
            del weights[chosen]
            declared = len(self.variables)
            try:
                if made := chosen.expand(below, sort):
                    return made if isinstance(made, Node) else below.node(sort, *_as_tuple(made))
            except NoRuleError:
                del self.variables[declared:]
        raise NoRuleError

    def node(self, sort, template, *parts):
        return Node(sort, template, tuple(self.make(part) if isinstance(part, Sort) else part for part in parts))

    def pure(self, sort):
        return self.but(is_pure=True).make(sort)

    def leaf(self, sort=INT):
        return self.but(depth=0).make(sort)

    def statements(self, most=3, least=1):
        made = []
        for _ in range(self.writer.randint(least, most)):
            if len(made) >= least and self.writer.statements_left <= 0:
                break
            self.writer.statements_left -= 1
            self.depth = self.writer.weighted({0: 2, 1: 5, 2: 3, 3: 0.3})
            made.append(self.but(nesting=self.nesting if self.writer.statements_left > -3 else 0).make(STATEMENT))
        return block(*made)

    def declare(self, sort, prefix="v", is_assignable=True):
        variable = Variable(self.writer.name(prefix), sort, is_assignable)
        self.variables.append(variable)
        return variable.name

    def variable(self, accepts):
        """One of the variables that a predicate accepts. Later ones are likelier."""
        found = [variable for variable in self.variables if accepts(variable)]
        if not found:
            raise NoRuleError
        return self.writer.choices(found, range(2, len(found) + 2))[0]


def _as_tuple(made):
    return (made,) if isinstance(made, str) else made
