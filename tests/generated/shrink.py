"""Reduces a failing program, by greedily taking any simpler one that still fails in the same way."""

from .arguments import Array
from .tree import BLOCK, STATEMENT, Node, block


def _simplest(sort):
    if sort.kind in ("position", "index", "count", "uniform"):
        return ["0", "2"]
    if sort.kind == "number":
        return {"int": ["1"], "bool": ["True", "False"]}.get(sort.dtype, [f"np.{sort.dtype}(1)"])
    return []


def _replacements(node):
    """Smaller nodes that may stand where this one does, the smallest first."""
    if node.sort.kind in ("statement", "enclosure") or (node.sort == BLOCK and len(node.parts) > 1):
        yield block()
    if node.sort == STATEMENT:
        yield from (part for part in node.parts if part.sort == BLOCK)
    elif node.sort != BLOCK:
        simplest = _simplest(node.sort)
        if node.text() not in simplest:
            yield from (Node(node.sort, text) for text in simplest)
        yield from (below for path, below in node.walk() if path and below.sort == node.sort)


def _without_empty_blocks(node):
    parts = [_without_empty_blocks(part) for part in node.parts]
    if node.sort == BLOCK:
        parts = [each for part in parts for each in (part.parts if part.sort == BLOCK else [part])]
    return node._replace(parts=tuple(parts))


def _simpler_settings(program):
    launches = program.launches
    if len(launches) > 1:
        yield from (program._replace(launches=launches[:at] + launches[at + 1 :]) for at in range(len(launches)))
    for option in program.options.keys() - {"fma"}:
        yield program._replace(options={name: value for name, value in program.options.items() if name != option})
    for at, launch in enumerate(launches):
        for name, value in launch.arguments.items():
            if isinstance(value, Array) and value != (plain := Array(*value[:4])):
                simpler = launch.given({name: plain})
                yield program._replace(launches=(*launches[:at], simpler, *launches[at + 1 :]))


def shrink(program, fails):
    """The smallest program found for whose case `fails` holds."""
    known = {repr(program.case()): True}

    def first_failing(candidates):
        for candidate in candidates:
            case = candidate.case()
            if repr(case) not in known:
                known[repr(case)] = fails(case)
            if known[repr(case)]:
                return candidate
        return None

    before = None
    while program != before:
        before = program
        while simpler := first_failing(_simpler_settings(program)):
            program = simpler
        position = 0
        while position < len(nodes := list(program.tree.walk())):
            path, node = nodes[position]
            trees = (_without_empty_blocks(program.tree.replaced(path, other)) for other in _replacements(node))
            if simpler := first_failing(program._replace(tree=tree) for tree in trees if tree != program.tree):
                program = simpler
            else:
                position += 1
    return program
