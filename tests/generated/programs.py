"""Writes the program of a seed, and prints a program as source text."""

import re
from typing import NamedTuple

from . import launches
from .compare import Case
from .grammar.arrays import RUN_TIME_PREFIX
from .grammar.control import guard_test
from .grammar.memory import observation, own_element, storable
from .grammar.structs import with_classes
from .grammar.variables import any_sort
from .tree import ENCLOSURE, STATEMENT, Node, Sort, block
from .writer import NoRuleError, Scope, Writer


class Program(NamedTuple):
    seed: int
    # Its parts are the helpers, each after those that it calls, and then the body of the kernel.
    tree: Node
    # The names that the kernel's first lines may define, and those that it may take as arguments or capture.
    definitions: dict
    parameters: dict
    takes_item: bool
    options: dict
    fault: str | None
    launches: tuple

    def case(self):
        """The source text and the launches, without the helpers, definitions and arguments that nothing uses."""
        *helpers, body = (part.text() for part in self.tree.parts)
        captured = [name for name, parameter in self.parameters.items() if parameter.role.startswith("captured")]
        passed = [name for name in ("item", *self.parameters, *self.definitions) if name not in captured]
        for at, helper in enumerate(helpers):
            name, used = re.search(r"def (\w+)", helper)[1], _names(helper)
            extra = ", ".join(each for each in passed if each in used)
            mark = re.compile(rf"\${name}\b" if extra else rf"(, )?\${name}\b")
            *helpers[at:], body = (mark.sub(extra, text) for text in (*helpers[at:], body))
        for name, source in reversed(self.definitions.items()):
            body = f"{name} = {source}\n{body}" if name in _names(body) else body
        arguments = [name for name in self.parameters if name in _names(body) and name not in captured]
        head = f"def kernel({', '.join(['item'] * self.takes_item + arguments)}):"
        source = "\n    ".join([head, *body.split("\n")]) + "\n"
        for helper in reversed(helpers):
            source = f"{helper}\n\n\n{source}" if re.search(r"def (\w+)", helper)[1] in _names(source) else source
        captured = [name for name in captured if name in _names(source)]
        kept = tuple(launch.restricted_to(arguments, captured) for launch in self.launches)
        return Case(with_classes(source), self.options, kept, self.fault, may_be_refused=RUN_TIME_PREFIX in source)


def _names(text):
    return set(re.findall(r"(?<![.\w])\w+", text))


def _declarations(s):
    """Variables for the body to update. Two of one sort can be swapped, or can take each other's values."""
    w, statements = s.writer, []
    for _ in range(w.weighted({0: 1, 1: 5, 2: 4, 3: 1})):
        sort = s.variables[-1].sort if s.variables and w.chance(0.4) else any_sort(s)
        try:
            value = s.but(depth=w.randint(0, 1)).make(sort)
        except NoRuleError:
            continue
        statements.append(Node(STATEMENT, s.declare(sort) + " = {0}", (value,)))
    return statements


def _body(w):
    is_uniform = "barriers" in w.features or ("subgroups" in w.features and w.chance(0.3))
    # The guard goes round the whole body, unless the work-items that fail it have barriers to reach.
    is_guarded = "guards" not in w.features or not is_uniform
    s = Scope(w, is_guarded=is_guarded, is_uniform=is_uniform, returns="group" if is_uniform else "anyone")
    statements = _declarations(s)
    while w.statements_left > 0:
        statements += s.statements().parts
    last = s.but(is_guarded=True, is_uniform=False)
    ending = [observation(last, variable) for variable in s.variables]
    if not ending or w.chance(0.2):
        dtype = w.choice(w.dtypes)
        ending.append(last.node(STATEMENT, own_element(last, dtype, reuse=0) + " = {0}", storable(w, dtype)))
    if "guards" not in w.features:
        return block(*statements, *ending)
    guard = w.choice([f"if {guard_test(w)}:\n    {{0}}", f"if not ({guard_test(w)}):\n    return\n{{0}}"])
    if is_guarded:
        return block(Node(ENCLOSURE, guard, (block(*statements, *ending),)))
    return block(*statements, Node(ENCLOSURE, guard, (block(*ending),)))


def _options(w):
    options = {"fma": False}
    if w.fault != "IndexError" and w.chance(0.1):
        options["boundscheck"] = False
    if w.helpers and w.chance(0.5):
        options["inline_threshold"] = w.randint(0, 3)
    if w.chance(0.02):
        options["debug"] = True
    return options


def generate(seed):
    w = Writer(seed)
    body = _body(w)
    tree = Node(Sort("program"), parts=(*(helper.definition for helper in w.helpers), body))
    used = _names("\n".join(part.text() for part in tree.parts))
    parameters = {name: parameter for name, parameter in w.parameters.items() if name in used}
    chosen = launches.choose(w, parameters)
    return Program(seed, tree, w.definitions, parameters, w.is_sycl, _options(w), w.fault, chosen)
