"""Writes programs over tiles.

The order of a tile's sums is left open, so every element is a whole number of at most `LIMIT` in size. Any order then
gives the same bits, in any dtype.
"""

import random

from .arguments import Array, Launch
from .programs import Program
from .tree import STATEMENT, Node, Sort, block
from .writer import Parameter

LIMIT = 30
EXTENTS = (1, 2, 3, 8, 8, 16, 16, 20, 32, 32)
DTYPES = ("float16", "float16", "float16", "bfloat16", "float32", "float32", "float64", "int8", "int16", "int32")
# `g` is the group, and `k` the last iteration of a loop.
OFFSETS = ("0", "0", "1", "8", "g * 8", "g * 3", "k * 8", "k * 16", "k + g")


def _tile(shape, template, *parts):
    return Node(Sort("tile", shape=shape), template, parts)


def _clipped(shape, template, *parts):
    return _tile(shape, f"({template}).clip(-{LIMIT}, {LIMIT})", *parts)


class _Writer(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.extents, self.dtype = self.choices(EXTENTS, k=3), self.choice(DTYPES)
        self.arrays, self.variables = {}, {}

    def shape(self):
        return tuple(self.choices(self.extents, k=2))

    def any_dtype(self):
        return self.dtype if self.random() < 0.7 else self.choice(DTYPES)

    def array(self, shape, dtype):
        name = f"a{len(self.arrays)}"
        self.arrays[name] = Array(dtype, shape, self.randrange(1000), "small")
        return name

    def load(self, shape):
        leading = (2,) * (self.random() < 0.2)
        extents = (max(1, extent + self.choice([0, 0, 8, 32, -1, 5])) for extent in shape)
        offsets = ["g"] * len(leading) + self.choices(OFFSETS, k=2)
        array, fill = self.array((*leading, *extents), self.any_dtype()), self.choice(["", "", "", ", fill=-1"])
        return _tile(shape, f"lp.tiles.load({array}, ({', '.join(offsets)}), {shape}{fill})")

    def leaf(self, shape):
        names = [name for name, (own, _) in self.variables.items() if own == shape]
        if names and self.random() < 0.5:
            return _tile(shape, self.choice(names))
        if self.random() < 0.85:
            return self.load(shape)
        indices = f"(lp.tiles.arange({shape[0]})[:, None] - lp.tiles.arange({shape[1]})) % 5"
        return _tile(shape, self.choice([f"lp.tiles.full({shape}, g + 1, lp.{self.any_dtype()})", f"({indices})"]))

    def product(self, shape, depth):
        terms, dtype = self.choice(self.extents), f"lp.{self.any_dtype()}"
        factors = self.tile((shape[0], terms), depth), self.tile((terms, shape[1]), depth)
        return f"{{0}}.astype({dtype}) @ {{1}}.astype({dtype})", *factors

    def tile(self, shape, depth):
        if depth == 0:
            return self.leaf(shape)
        depth -= 1
        match self.choice(["leaf", "product", "product", "binary", "binary", "turn", "reduce", "where", "cast"]):
            case "product":
                return _clipped(shape, *self.product(shape, depth))
            case "binary":
                other = self.choice([shape, shape, (1, shape[1]), (shape[0], 1)])
                template = self.choice(["{0} + {1}", "{1} - {0}", "{0} * {1}", "np.maximum({0}, {1})"])
                return _clipped(shape, template, self.tile(shape, depth), self.tile(other, depth))
            case "turn":
                return _tile(shape, "{0}.T", self.tile(shape[::-1], depth))
            case "reduce":
                axis, name = self.randrange(2), self.choice(["sum", "max", "min"])
                reduced = tuple(self.choice(self.extents) if at == axis else own for at, own in enumerate(shape))
                call = self.choice([f"({axis}, keepdims=True)", f"({axis})" + "[:, None]" * axis, "()"])
                return _clipped(
                    shape, f"{{0}} - {{1}}.{name}{call}", self.tile(shape, depth), self.tile(reduced, depth)
                )
            case "where":
                return _tile(shape, "np.where({0} > 1, {1}, k)", self.tile(shape, depth), self.tile(shape, depth))
            case "cast":
                return _tile(shape, f"{{0}}.astype(lp.{self.any_dtype()})", self.tile(shape, depth))
        return self.leaf(shape)

    def assignment(self, name, shape, dtype):
        return Node(STATEMENT, f"{name} = {{0}}.astype(lp.{dtype})", (self.tile(shape, self.randint(0, 2)),))

    def update(self, depth):
        name, (shape, dtype) = self.choice(list(self.variables.items()))
        match self.choice(["assign", "accumulate", "loop", "loop", "branch"][: 5 if depth else 2]):
            case "accumulate" if dtype == "float32":
                template, *factors = self.product(shape, self.randint(0, 1))
                return Node(STATEMENT, f"{name} += {template}\n{name} = {name}.clip(-{LIMIT}, {LIMIT})", tuple(factors))
            case "loop":
                return Node(STATEMENT, "for k in range(n):\n    {0}", (self.updates(0),))
            case "branch":
                test = self.choice(["g == 1", f"{name}.sum() > 9"])
                return Node(STATEMENT, f"if {test}:\n    {{0}}", (self.updates(depth - 1),))
        return self.assignment(name, shape, dtype)

    def updates(self, depth):
        return block(*(self.update(depth) for _ in range(self.randint(1, 2))))

    def output(self, name, shape):
        """Adding zero hides the sign of a zero, which the order of a sum or a maximum can change."""
        extents = (max(1, extent + self.choice([0, 0, 8, -1])) for extent in shape)
        if self.random() < 0.2:
            array = self.array(tuple(extents), self.choice(["int32", "float32"]))
            return Node(STATEMENT, f"lp.tiles.atomic_add({array}, (0, 0), {name})")
        array = self.array((2, *extents), self.any_dtype())
        return Node(STATEMENT, f"lp.tiles.store({array}, (g, 0, {self.choice([0, 0, 1])}), {name} + 0)")

    def rearranged(self, array):
        steps = tuple(self.choice([1, -1, 2]) for _ in array.shape)
        return array._replace(**self.choice([{}, {"offset": self.randint(1, 7)}, {"steps": steps}, {"order": "F"}]))


def generate(seed):
    w, statements = _Writer(seed), [Node(Sort("prologue"), "g, k = lp.group_id(0), 0")]
    for name in "tuv"[: w.randint(1, 3)]:
        shape, dtype = w.shape(), w.choice(["float32", w.any_dtype()])
        statements.append(w.assignment(name, shape, dtype))
        w.variables[name] = shape, dtype
    statements += [w.updates(2), *(w.output(name, shape) for name, (shape, _) in w.variables.items())]
    first = Launch("tiles", (2,), None, w.arrays | {"n": 3})
    second = first.given({name: w.rearranged(array) for name, array in w.arrays.items()} | {"n": w.randint(0, 2)})
    tree, parameters = (
        Node(Sort("program"), parts=(block(*statements),)),
        dict.fromkeys(first.arguments, Parameter("input")),
    )
    return Program(seed, tree, {}, parameters, False, {}, None, (first, second))
