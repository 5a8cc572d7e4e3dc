"""Named tuples, dataclasses and objects in kernels. Each program also runs in CPython, which gives the right answer."""

import copy
import dataclasses
import enum
import math
import pickle
import sys
import types
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

import lapilli as lp
from support import define


class Vec(NamedTuple):
    x: float
    y: float = 0.5

    UNIT = 2.0

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __mul__(self, other):
        if isinstance(other, Vec):
            return self.x * other.x + self.y * other.y
        if isinstance(other, (int, float, np.number)):
            return type(self)(self.x * other, self.y * other)
        return NotImplemented

    __rmul__ = __mul__

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return math.sqrt(self * self)

    def __lt__(self, other):
        return self.y < other.y

    def __bool__(self):
        return bool(self.x > 1)

    @property
    def swapped(self):
        return self._replace(x=self.y, y=self.x)

    @staticmethod
    def diagonal(size):
        return Vec(size, size)

    @classmethod
    def zero(cls):
        return cls(0.0, 0.0)


@dataclass(frozen=True)
class Scale:
    factor: float

    def __rmul__(self, vector):
        return vector * self.factor

    def __call__(self, value, times=1):
        return value * self.factor * times


@dataclass(order=True)
class Tally:
    total: float = 0.0
    count: int = 0
    last: Vec = field(default_factory=Vec.zero, compare=False)
    is_odd: bool = field(init=False)

    def __post_init__(self):
        self.is_odd = self.count % 2 == 1

    def add(self, value):
        self.total += value
        self.count += 1
        self.last = Vec(value, self.last.x)
        self.is_odd = not self.is_odd

    def __iadd__(self, value):
        self.add(value)
        return self

    def __len__(self):
        return self.count

    @property
    def half(self):
        return self.total / 2

    @half.setter
    def half(self, value):
        self.total = 2 * value


@dataclass(slots=True)
class Pair:
    first: Tally
    second: Tally = field(kw_only=True)


@dataclass
class Wrapped:
    data: np.ndarray

    def __getitem__(self, index):
        return self.data[index % len(self.data)]

    def __setitem__(self, index, value):
        self.data[index % len(self.data)] = value

    def __contains__(self, value):
        return (self.data == value).any()


@dataclass(frozen=True)
class Loud(Scale):
    def __call__(self, value, times=3):
        return value + self.factor * times


class Kind(enum.Enum):
    DULL, SHINY = 0, 1


@dataclass(frozen=True)
class Ball:
    centre: Vec
    kind: Kind


BALLS = (Ball(Vec(1.0, 2.0), Kind.DULL), Ball(Vec(3.0, 1.0), Kind.SHINY), Ball(Vec(0.0, 5.0), Kind.DULL))
ORIGIN, DOUBLE = Vec(1, 2), Scale(2.0)


def bump(tally, value):
    tally.add(value)


def started(value):
    made = Tally()
    made.add(value)
    return made


PROGRAMS = {
    "operators": "v = Vec(x[0], x[1]) + 2 * Vec(x[2]) + -Vec(y=1, x=x[0]) * 3\nout[:3] = v.x, v.y, v * v",
    "members": "v = Vec.diagonal(x[1]).swapped + Vec.zero() + Vec(x[0]).diagonal(2)\nout[:3] = *v, v.UNIT",
    "protocols": "v = Vec(x[2], 4)\nout[:6] = abs(v), v > Vec(9), v == Vec(3, 4), v != (3, 4), not Vec(x[0]), len(v)",
    "compared as tuples": "v = Vec(x[2], 4)\nout[:3] = v > Vec(9), Vec(9) < v, (x[0], 5) >= (1, x[2])",
    "declined": "out[:2] = Vec(x[0], x[1]) * Scale(x[2])",
    "callable": "out[:3] = Scale(x[1])(3), DOUBLE(x[2], times=2), Loud(x[1])(1)",
    "from outside": "out[:4] = *(ORIGIN + ORIGIN), *(ORIGIN * DOUBLE)",
    "carried": "v = Vec(0, 0)\nfor own in x:\n    v += Vec(own, 1) if own > 1 else Vec(0.5, own)\nout[:2] = v",
    "summed": "out[:2] = sum((Vec(x[0]), Vec(x[1]), ORIGIN), Vec.zero())",
    "chosen": "best = BALLS[0]\nfor ball in BALLS:\n    if ball.centre.x > x[1]:\n        best = ball\n"
    "out[:3] = best.centre.y, best.kind is Kind.SHINY, BALLS[int(x[1])].centre.y",
    "assigned by a helper": "t = Tally()\nfor own in x:\n    bump(t, own)\nout[:5] = t.total, len(t), *t.last, t.is_odd",
    "two names": "a, b = Tally(1), Tally(count=3)\nc = a if x[0] > 5 else b\nc += x[1]\nc.total *= 5\nout[:4] = a.total, b.total, b.count, b.is_odd",
    "nested": "t = Tally()\np = Pair(t, second=t)\np.first.add(x[2])\np.second.count += 5\nout[:2] = t.total, t.count",
    "returned twice": "a, b = started(x[0]), started(x[1])\na.add(10)\nout[:2] = a.total, b.total",
    "made in a loop": "old = new = Tally()\nfor own in x:\n    old, new = new, Tally(own)\n    new.add(old.total)\nout[:2] = old.total, new.total",
    "replaced": "a = started(x[1])\nb = dataclasses.replace(a, count=4)\nb.add(1)\nout[:4] = a.total, b.total, b.count, b.is_odd",
    "compared": "a, b = Tally(x[0], 2), Tally(1, int(x[2]))\nout[:6] = a == b, a != b, a < b, a >= b, a == Tally(1, 2, ORIGIN), a == 1",
    "setter": "t = Tally()\nt.half = x[1]\nt.half += 1\nout[0] = t.total",
    "truth": "t = Tally()\nout[0] = 1 if t else 2\nt.add(x[0])\nout[1] = 1 if t and Scale(0) else 2",
    "items": "w = Wrapped(out[:3])\nw[4] = x[1]\nw[7] += w[1] + 1\nw.data *= 2\nout[4] = 10 in w",
    "a private array": "w = Wrapped(x * 2)\nw.data[0] = 9\nw.data += 1\nout[:3] = w.data",
}


@pytest.mark.parametrize("body", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_means_what_it_does_in_python(device, body):
    function = define("def program(x, out):\n    " + body.replace("\n", "\n    "), **globals())["program"]
    x, (expected, got, checked) = np.array([1.0, 2.0, 3.0]), np.zeros((3, 6))
    function(x, expected)
    lp.kernel(function).forall(1)(x, got)
    with lp.check(nan=True), lp.trace_item(0):
        lp.kernel(function).forall(1)(x, checked)
    assert got.tolist() == checked.tolist() == expected.tolist() and expected.any()


def test_an_assigned_field_takes_the_type_of_its_values(device, capsys):
    @lp.kernel
    def kernel(x):
        tally = Tally()
        print(tally.total == np.float64(0.1), Tally(0.1).total == np.float64(0.1), Scale(0.1).factor == np.float64(0.1))
        tally.add(x[0])
        print(tally, Scale(2))

    kernel.forall(1)(np.float32([0.5]))
    lp.synchronize()
    assert capsys.readouterr().out.splitlines() == [
        "False False True",
        "Tally(total=np.float32(0.5), count=1, last=Vec(x=np.float32(0.5), y=np.float32(0.0)), is_odd=True) Scale(factor=2)",
    ]


def test_structs_go_to_and_from_records(device):
    @dataclass
    class Body:
        mass: float
        at: Vec

    @lp.kernel
    def kernel(bodies):
        saved = bodies[0].copy()
        mass, at = bodies[1]
        body = Body(mass, Vec(*at))
        body.mass += bodies[1][0]
        bodies[0] = body
        bodies[1] = Body(saved.mass, Vec(*saved.at) * 2)
        bodies[2] = saved

    layout = np.dtype([("mass", "f4"), ("at", [("x", "f4"), ("y", "f8")])])
    bodies = np.array([(1, (2, 3)), (4, (5, 6)), (0, (0, 0))], layout)
    kernel.forall(1)(bodies)
    assert bodies.tolist() == [(8, (5, 6)), (1, (4, 6)), (1, (2, 3))]


def drag(cloth):
    return cloth.settings.drag


@dataclass
class Cloth:
    position: lp.ndarray
    velocity: np.ndarray
    dt: float = 0.1
    settings: object = None
    notes: dict = field(default_factory=dict)
    width: lp.Constant = 2

    @property
    def half_step(self):
        return self.dt / 2

    def moved(self, i):
        return self.position[i] + 2 * self.half_step * self.velocity[i]

    @lp.kernel
    def step(self, gravity):
        i = lp.global_id(0)
        self.position[i] = self.moved(i)
        self.velocity[i] += np.full(self.width, gravity) - drag(self)

    @lp.kernel
    def with_item(self, item, value):
        self.position[item.get_id(0)] = value


def test_kernels_are_methods_and_a_new_instance_compiles_nothing(device):
    def made(rows, dt, drag):
        settings = types.SimpleNamespace(drag=drag, unused=open)
        return Cloth(lp.zeros((rows, 2)), np.ones((rows, 2)), dt, settings, {"any": object()})

    made(3, 0.25, 0.0).step.forall(3)(0.0)
    before, cloth = lp.compile_stats(), made(3, 0.5, 0.25)
    cloth.step.forall(3)(-1.0)
    cloth.dt = 1.0
    cloth.step.forall(3)(gravity=0.0)
    assert lp.compile_stats() == before or device.index is None
    assert cloth.position.asnumpy().tolist() == [[0.25] * 2] * 3 and cloth.velocity.tolist() == [[-0.5] * 2] * 3
    lp.call_kernel(cloth.with_item, lp.Range(2), 7)
    Cloth.step[1, 1](cloth, 0.0)
    assert cloth.position.asnumpy()[:, 0].tolist() == [6.5, 7, 0.25]


def test_a_plain_object_is_an_argument_and_an_edited_method_is_seen(device):
    class Grid:
        offset = 100

        def __init__(self):
            self.cells, self.itself, self.offset = np.zeros(2), self, 1

        def value(self):
            return self.offset

    kernel, grid = lp.kernel(lambda grid, v: grid.cells.fill(grid.value() + abs(v))), Grid()
    kernel.forall(1)(grid, Vec(3.0, 4.0))
    assert grid.cells[0] == 6
    Grid.value = lambda self: -self.offset
    kernel.forall(1)(grid, Vec(3.0, 4.0))
    assert grid.cells[0] == 4


def test_a_constant_argument_sizes_a_shared_array(device):
    @lp.kernel
    def reverse(x, size: lp.Constant, steps: "lp.Constant[tuple]" = (1,)):
        tile, t = lp.shared.array(size, np.int64), lp.local_id(0)
        tile[t] = x[lp.global_id(0)]
        lp.barrier()
        x[lp.global_id(0)] = tile[size - 1 - t] + np.zeros(steps).size

    for size in 2, 4, 2:
        reverse[8 // size, size](x := lp.arange(8), size, steps=(size, 3))
        assert x.asnumpy().tolist() == (np.arange(8).reshape(-1, size)[:, ::-1].ravel() + 3 * size).tolist()


def test_an_argument_joins_with_an_instance_that_the_kernel_makes(device):
    class Size(NamedTuple):
        count: lp.Constant

    @dataclass
    class Settings:
        out: np.ndarray
        unread: float

    @lp.kernel
    def kernel(settings, size, flag):
        settings = Settings(settings.out, 5.0) if flag else dataclasses.replace(settings)
        settings.out[0] = np.ones(size.count).sum()

    kernel.forall(1)(settings := Settings(np.zeros(1), 1.0), Size(3), True)
    assert settings.out[0] == 3


def test_a_bound_kernel_is_a_value():
    cloth = Cloth(np.zeros((1, 2)), np.zeros((1, 2)))
    assert copy.copy(cloth.step) == cloth.step != cloth.with_item and len({cloth.step, cloth.step}) == 1
    assert pickle.loads(pickle.dumps(cloth.step)).__name__ == "step"


class Indexed(Vec):
    def __getitem__(self, index):
        return 0


class Undecorated(Scale):
    def __post_init__(self):
        pass


class Plain:
    def __init__(self):
        self.x = 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Vec(1).x = 2", r"(?s)cannot be assigned.*_replace\(x="),
        ("Scale(1).factor += 2", "dataclasses.replace"),
        ("given.total = 2", "`given` comes from outside"),
        ("Tally().totl = 2", "total"),
        ("Vec(1).swaped", "swapped"),
        ("Wrapped(x).data = x * 2", r"(?s)cannot hold an array.*self.data\[...\] ="),
        ("Tally().total = None", "in one place and None in another"),
        ("Vec()", "missing its argument `x`"),
        ("Pair(Tally(), Tally())", "too many arguments"),
        ("Vec(1, z=2)", "takes no `z`"),
        ("Indexed(1)", "its own `__getitem__`"),
        ("Undecorated(1)", "made for another class"),
        ("super()", "Base.method"),
        ("lp.random.stream(0.5)", "must be integers"),
        ("lp.random.stream(1).random(3)", "one number at a time"),
        ("Plain()", "Make it a dataclass"),
        ("Vec(1) * None", "`__mul__` of Vec.* does not take None"),
        ("Scale(1) + 1", "does not apply to Scale"),
        ("a, b = Scale(1)", "not a sequence"),
        ("Tally() is Tally()", "one object"),
    ],
)
def test_a_refusal_points_at_the_line_and_says_what_to_write(body, message):
    kernel = lp.kernel(define(f"def refused(x, given):\n    {body}", **globals())["refused"])
    with pytest.raises(lp.CompileError, match=message) as raised:
        kernel.forall(1)(np.zeros(2), Tally())
    assert body in str(raised.value)


def test_a_helper_may_be_one_of_numbas(device, monkeypatch):
    class CPUDispatcher:
        def __init__(self, function):
            self.py_func = function

    monkeypatch.setitem(sys.modules, "numba.core.registry", types.SimpleNamespace(CPUDispatcher=CPUDispatcher))
    triple = CPUDispatcher(lambda value: 3 * value)
    lp.kernel(lambda x, given: x.fill(triple(x[0]) + given(1))).forall(1)(x := np.ones(1), triple)
    assert x[0] == 6
