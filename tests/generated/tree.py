"""The syntax tree of a generated program.

Every node has a *sort*, which says what the surrounding code may assume of it, such as "an index that is in bounds".
Any node can stand in for another of its sort. That is what keeps a program valid while it is written and shrunk.
"""

from typing import NamedTuple


class Sort(NamedTuple):
    kind: str
    # The type of a number, the dtype of an array, or the sorts of a tuple's items.
    dtype: object = None
    shape: tuple = ()
    space: str = ""
    writable: bool = False


STATEMENT, BLOCK = Sort("statement"), Sort("block")
# A statement whose blocks are valid only inside it, such as one that guards them.
ENCLOSURE = Sort("enclosure")

# An integer from 0 up to the size of the launch, or up to `MOST_ITERATIONS` if that is more.
POSITION = Sort("position")
# An integer, perhaps negative, that is in bounds on every axis of every input.
INDEX = Sort("index")
# An integer from -2 to `MOST_ITERATIONS`.
COUNT = Sort("count")
# An integer that is the same throughout a group.
UNIFORM = Sort("uniform")
# A real number of any type, so that a variable of this sort is promoted where paths join.
MIXED = Sort("mixed")

# A stream of random numbers.
STREAM = Sort("stream")

MOST_ITERATIONS = 11


def number(name):
    """A number of one of NumPy's types. The type "int" is a Python int or an int64."""
    return Sort("number", name)


INT, BOOL = number("int"), number("bool")


def collective(name):
    """A number that comes from a subgroup operation."""
    return Sort("collective", name)


def place(dtype):
    """An element that this work-item alone uses, as the target of an assignment."""
    return Sort("place", dtype)


def view(dtype, space, writable):
    """A view with one axis and at least one element. If it is writable, this work-item alone uses it."""
    return Sort("view", dtype, space=space, writable=writable)


def line(dtype):
    """A whole axis of an input, for which any `INDEX` is in bounds."""
    return Sort("line", dtype)


def sequence(name):
    """An array with one axis that is short and may be empty. Its elements read as the named type."""
    return Sort("sequence", name)


def operand(name, shape):
    """Any array of this shape whose elements read as the named type."""
    return Sort("operand", name, shape)


def private(dtype, shape):
    """A private array, or an array expression that becomes one when it is given a name."""
    return Sort("private", dtype, shape)


def fresh(dtype, shape):
    """A private array that no variable holds yet."""
    return Sort("fresh", dtype, shape)


def record(writable):
    """A reference to an element of a structured array."""
    return Sort("record", writable=writable)


def struct(kind, name):
    """An instance of a "Tuple", "Frozen" or "Mutable" class, whose two fields have the named type."""
    return Sort("struct", (kind, name))


def pair(first, second):
    return Sort("pair", (first, second))


def read_type(dtype):
    """The type that an element of this dtype has once a kernel has read it."""
    if dtype in ("int8", "int16", "int32", "int64", "uint8", "uint16"):
        return "int"
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def spelled(dtype):
    """A dtype as a kernel names it."""
    return f"{'lp' if dtype == 'bfloat16' else 'np'}.{dtype}"


def stored_type(name):
    """The dtype that holds every number of this type."""
    return "int64" if name == "int" else name


def family(name):
    """One of "bool", "int", "float" and "complex"."""
    return name.lstrip("u").rstrip("0123456789").replace("bfloat", "float")


class Node(NamedTuple):
    sort: Sort
    # The source text, in which `{0}` stands for the first part. A block has none.
    template: str = ""
    parts: tuple = ()

    def text(self):
        parts = [part.text() for part in self.parts]
        if self.sort == BLOCK:
            return "\n".join(parts) or "pass"
        lines = []
        for line in self.template.split("\n"):
            indent = line[: len(line) - len(line.lstrip())]
            lines.append(line.format(*parts).replace("\n", "\n" + indent))
        return "\n".join(lines)

    def walk(self, path=()):
        """This node and all below it, outermost first, each with the positions that lead to it."""
        yield path, self
        for position, part in enumerate(self.parts):
            yield from part.walk((*path, position))

    def replaced(self, path, node):
        if not path:
            return node
        parts = list(self.parts)
        parts[path[0]] = parts[path[0]].replaced(path[1:], node)
        return self._replace(parts=tuple(parts))


def block(*statements):
    return Node(BLOCK, parts=statements)
