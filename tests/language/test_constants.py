"""What is known while compiling has the value that CPython gives it, or is refused."""

import enum
import fractions
import gc
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import lapilli as lp
from support import define, once


class Colour(enum.Enum):
    RED = 1
    BLUE = (0, 0, 255)

    @property
    def is_warm(self):
        return self is Colour.RED


class Style(enum.Flag):
    BOLD = enum.auto()
    THIN = enum.auto()
    WIDE = enum.auto()


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Unit(enum.StrEnum):
    METRE = "m"


class Ratio(float, enum.Enum):
    NONE = 0.0
    THIRD = 1 / 3


NAMES = {
    **{kind.__name__: kind for kind in (Colour, Style, Access, Unit, Ratio)},
    "PRIME": 2**127 - 1,
    "SIZES": (10**12, 3),
    "MARK": object(),
}

EXPRESSIONS = [
    "3**70 % 1000003",
    "(1 << 100) >> 98",
    "PRIME % 97 + n",
    "SIZES[0] ** SIZES[1] // 10**30",
    "x * 10**40",
    "float(10**30) + x",
    "n / 2**70",
    "math.log(10**50) > 115",
    "10**30 // 7 % 1000",
    "divmod(10**25, 7)[1]",
    "pow(3, 200, 1009)",
    "max(2**80, 2**79) // 2**78",
    "int(1e30) % 1000",
    "-(2**63) < n < 2**64",
    "n > -(2**70)",
    "2**64 == 18446744073709551616",
    "(-n & (2**64 - 1)) >> 60",
    "u[0] < 2**64",
    "bool(2**64)",
    "Style.BOLD in Style.BOLD | Style.WIDE",
    "(Style.BOLD | Style.THIN) & Style.THIN == Style.THIN",
    "bool(Style.BOLD & Style.WIDE)",
    "(~Style.BOLD).value",
    "Style.THIN in (Style.THIN | Style.WIDE if n > 3 else Style.BOLD)",
    "int(~Access.READ)",
    "Access.WRITE in Access.READ | Access.WRITE",
    "n & Access.READ",
    "Unit.METRE == 'm'",
    "'m' in (Unit.METRE, 'ft')",
    "Unit.METRE + 'm' == 'mm'",
    "'a' < 'b' and 'ell' in 'hello'",
    "x * Ratio.THIRD",
    "Ratio.NONE == x - x",
    "not Ratio.NONE",
    "Colour.RED == n - 4",
    "(Colour.RED if n > 3 else Colour.BLUE).is_warm",
    "Colour.BLUE.value[2] + (Colour.RED.name == 'RED')",
    "MARK == n or MARK != MARK",
    "u.dtype == 'u8'",
    "u.dtype != '<u8'",
    "u.dtype in (np.uint32, 'uint64')",
    "u.dtype is np.uint64",
    "u.dtype.type is np.uint64",
    "np.float64 == float",
    "np.float32 == 'float32'",
    "round(x + 0.175, 2)",
    "round(x / 20, 2) + round(x * 1002, -1) + round(-0.125, 2)",
    "([1, 2] + [n])[2]",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_has_cpythons_value(device, expression):
    function = define(f"def store(n, x, u, out):\n    out[0] = {expression}", **NAMES)["store"]
    got, expected, u = np.zeros(1), np.zeros(1), np.array([2**64 - 1], np.uint64)
    once(function, 5, 2.5, u, got, fma=False)
    function(5, 2.5, u, expected)
    assert got[0] == expected[0]


def test_round_is_exact_for_python_floats(compiled):
    @lp.kernel
    def rounded(x, out):
        i = lp.global_id(0)
        value = float(x[i])
        out[i, 0], out[i, 1], out[i, 2] = round(value, 2), round(value, 7), round(value * 1e4, -2)

    x = np.concatenate([np.arange(-2000, 2000) / 200, np.geomspace(1e-9, 1e25, 500), [np.inf, -0.001]])
    out = np.zeros((x.size, 3))
    rounded.forall(x.size)(x, out)
    expected = [[round(value, 2), round(value, 7), round(value * 1e4, -2)] for value in x.tolist()]
    assert out.tobytes() == np.array(expected).tobytes()


class Point(NamedTuple):
    x: float
    y: float

    def __mul__(self, factor):
        return Point(self.x * factor, self.y * factor)

    def __eq__(self, other):
        return True


class Cyclic(tuple):
    def __getitem__(self, index):
        return super().__getitem__(index % len(self))


class Angle(float):
    def __add__(self, other):
        return (float(self) + other) % 360


class Centred(np.ndarray):
    def sum(self):
        return 0


REFUSED = {
    "n % 2**64": "64 bits",
    "n + 10**30": "64 bits",
    "10**10**10": "million bits",
    "CYCLIC[5]": "Cyclic",
    "ANGLE + n": "Angle",
    "CENTRED[0]": "Centred",
    "MATRIX[0, 0]": "matrix",
    "MASKED[0]": "MaskedArray",
    "FIVE == n": "Fraction",
    "FIVE == 5": "Fraction",
    "a[[0, 1]].sum()": "list",
    "a[ROWS].sum()": "list",
    "[n] == (n,)": "list",
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("expression", REFUSED)
def test_what_a_kernel_would_get_wrong_is_refused(expression):
    names = {
        "CYCLIC": Cyclic((1, 2)),
        "ANGLE": Angle(359),
        "CENTRED": np.ones(2).view(Centred),
        "MATRIX": np.matrix([[1]]),
        "MASKED": np.ma.array([1], mask=[1]),
        "FIVE": fractions.Fraction(5),
        "ROWS": [0, 1],
    }
    function = define(f"def store(n, a):\n    a[0, 0] = {expression}", **names)["store"]
    with pytest.raises(lp.CompileError, match=REFUSED[expression]):
        once(function, 5, np.zeros((2, 2)))


@pytest.mark.parametrize("value", [Cyclic((1, 2)), Angle(1), np.ones(2).view(Centred)])
def test_an_argument_with_behaviour_of_its_own_is_refused(value):
    with pytest.raises(lp.CompileError, match=type(value).__name__):
        once(lambda _, out: None, value, np.zeros(1))


def test_the_fields_of_a_named_tuple_with_operators_can_be_read(device, capsys):
    def length(p, out):
        out[0] = p.x + p[1]
        print(p)

    out = np.zeros(1)
    once(length, Point(1.0, 2.0), out)
    assert (out[0], capsys.readouterr().out) == (3, "Point(x=1.0, y=2.0)\n")


def test_a_number_that_keeps_changing_means_what_a_constant_would(device):
    @lp.kernel
    def power(a, out):
        s = 0
        for x in a:
            if base < 0:
                s += 0.5
            s += x
        out[0], out[1] = s, base**9 % 1000

    out = np.zeros(2, np.int64)
    for base in 1, 2, 3, 4, 5, 1001, 10**6 + 3:
        power.forall(1)(np.array([2**60 + 1]), out)
        assert out.tolist() == [2**60 + 1, base**9 % 1000]


def test_a_captured_array_sees_writes_through_an_argument(device):
    @lp.kernel
    def accumulate(tail):
        for i in range(tail.size):
            tail[i] += table[i]

    for _ in range(2):
        table = np.ones(4)
        accumulate.forall(1)(table[1:])
        assert table.tolist() == [1, 2, 3, 4]


class State:
    def __init__(self):
        self.x, self.inner = lp.zeros(2), self

    def bump(self):
        self.inner.x[0] += 1

    @property
    def tail(self):
        return self.x[1:]


def test_a_kernel_keeps_no_argument_alive(device):
    @lp.kernel
    def advance(state, action):
        state.bump()
        action()
        state.tail[0] += 1

    state = State()
    for _ in range(2):
        advance.forall(1)(state, state.bump)
    assert state.x.tolist() == [4, 2]
    references = [weakref.ref(state), weakref.ref(state.x)]
    del state
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_kernel_keeps_no_captured_array_alive(compiled):
    names = define("@lp.kernel\ndef clear():\n    TARGET[0] = 0", TARGET=lp.ones(1 << 20))
    names["clear"].forall(1)()
    lp.synchronize()
    held = lp._native.memory_usage(compiled.index)[0]
    del names["TARGET"]
    assert lp._native.memory_usage(compiled.index)[0] <= held - (8 << 20)
