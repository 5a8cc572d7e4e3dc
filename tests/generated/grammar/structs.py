"""Named tuples, dataclasses and random streams.

A program has a class for each kind of struct and type of number, since an assigned field has one type in all instances.
"""

import re

from ..tree import BOOL, INT, STREAM, family, number, operand, struct
from ..writer import rule

_METHODS = """
    x: object
    y: object

    def __add__(self, other):
        return type(self)(self.x + other.y, self.y + other.x)

    def __mul__(self, factor):
        return type(self)(y=self.y * factor, x=self.x)

    @property
    def gap(self):
        return self.x - self.y

    def pick(self, first=True):
        return self.x if first else self.y
"""
_CLASSES = {
    "Tuple": "class {}(typing.NamedTuple):" + _METHODS,
    "Frozen": "@dataclasses.dataclass(frozen=True)\nclass {}:" + _METHODS,
    "Mutable": "@dataclasses.dataclass\nclass {}:"
    + _METHODS
    + "\n    def push(self, value):\n        self.x, self.y = value, self.x\n        return self.y\n",
}


def with_classes(source):
    """Puts the definitions of the classes that a program names in front of it."""
    used = dict.fromkeys(re.findall(rf"\b(({'|'.join(_CLASSES)})_\w+)", source))
    classes = [_CLASSES[kind].format(name) for name, kind in used]
    return "\n\n".join(["import dataclasses\nimport typing\n", *classes, source]) if used else source


def any_struct(w, name=None):
    return struct(w.choice(list(_CLASSES)), name or w.choice([each for each in w.types if each != "bool"]))


def _named(s, accepts):
    return s.variable(lambda each: each.sort.kind == "struct" and accepts(*each.sort.dtype))


@rule("struct", 5, leaf=True)
def constructed(s, sort):
    kind, name = sort.dtype
    return f"{kind}_{name}" + s.writer.choice(["({0}, {1})", "(y={0}, x={1})"]), number(name), number(name)


@rule("struct", 8)
def computed(s, sort):
    kind, name = sort.dtype
    replaced = "{0}._replace(y={1})" if kind == "Tuple" else "dataclasses.replace({0}, y={1})"
    return s.writer.choice(
        [("({0} + {1})", sort, sort), ("({0} * {1})", sort, number(name)), (replaced, sort, number(name))]
    )


@rule("number", 12, "structs", leaf=True)
def member(s, sort):
    found = _named(s, lambda _, name: name == sort.dtype).name
    return s.writer.choice(
        [f"{found}.x", f"{found}.y", f"{found}.gap", f"{found}.pick()", (found + ".pick({0})", BOOL)]
    )


@rule("number", 2, "structs")
def member_of_a_temporary(s, sort):
    if sort == BOOL:
        compared = any_struct(s.writer)
        return f"({{0}} {s.writer.choice(['==', '!='])} {{1}})", compared, compared
    return "{0}.gap", any_struct(s.writer, sort.dtype)


@rule("number", 6, "structs", writes=True)
def method_with_an_effect(s, sort):
    if s.is_pure:
        return None
    return _named(s, lambda kind, name: (kind, name) == ("Mutable", sort.dtype)).name + ".push({0})", sort


@rule("statement change", 20, "structs", leaf=True, writes=True)
def field_assignment(s, sort):
    found = _named(s, lambda kind, _: kind == "Mutable")
    how = s.writer.choice([".x = {0}", ".y += {0}", ".push({0})"])
    return found.name + how, number(found.sort.dtype[1])


@rule("stream", 5, leaf=True)
def new_stream(s, sort):
    return "lp.random.stream({0}, {1})", s.but(is_pure=True).leaf(), s.but(is_pure=True).leaf()


@rule("number", 10, "random", leaf=True, writes=True)
def draw(s, sort):
    if s.is_pure or sort.dtype not in ("int", "float32", "float64"):
        return None
    how = s.writer.choice(["random(", "uniform(-2, 5, ", "normal(1, 2, "]) + f"np.{sort.dtype})"
    return "{0}." + ("integers(-3, 40)" if sort == INT else how), STREAM


@rule("number", 4, "array expressions")
def linear_algebra(s, sort):
    if family(sort.dtype) != "float":
        return None
    vector = operand(sort.dtype, (s.writer.width,))
    forms = [
        "np.linalg.norm({0} - {1})",
        "np.trace(np.outer({0}, {1}))",
        f"np.linalg.det(np.outer({{0}}, {{1}}) + np.eye({s.writer.width}, dtype=np.{sort.dtype}))",
        *["np.cross({0}, {1})[1]"] * (s.writer.width == 3),
    ]
    return s.writer.choice(forms), vector, vector
