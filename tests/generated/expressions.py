"""Every dtype, operator and kind of view, with planted faults, against the simulator."""

import numpy as np

import lapilli as lp
from support import define

from .common import Writer, outcome, verdict

ITEMS, WIDTH = 6, 5
SIGNED = ["int8", "int16", "int32", "int64", "uint8", "uint16"]
FLOATS = ["float16", "float32", "float64"]
DTYPES = [*SIGNED, "uint32", "uint64", "bool", *FLOATS, "complex64", "complex128"]
OUTPUTS = ["int64", "float64", "complex128"]


class Expressions(Writer):
    """`j` holds integers, `x` and `y` integers or floats, `h` a uint64 and `z` a complex number."""

    def __init__(self, seed):
        super().__init__(seed)
        self.fault_rate = self.choice([0, 0, 0.04])

    def is_faulty(self):
        return self.random() < self.fault_rate

    def index(self):
        if self.is_faulty():
            return f"(i + {self.randint(-9, 2)})"
        return self.choice(
            [str(self.randint(-WIDTH, WIDTH - 1)), f"k % {WIDTH}", f"-1 - i % {WIDTH}", f"np.uint8(j) % {WIDTH}"]
        )

    def vector(self, dtypes):
        """Three elements."""
        array = f"{self.choice(dtypes)}_"
        return self.choice(
            [
                f"{array}[i, 1:4]",
                f"{array}[i][::-2]",
                f"{array}.T[{self.index()}, -3:]",
                f"{array}[i % 3 : i % 3 + 3, {self.index()}]",
                f"{array}[..., 2][5:0:-2]",
            ]
        )

    def element(self, dtypes):
        array = f"{self.choice(dtypes)}_"
        return self.choice(
            [f"{array}[i, {self.index()}]", f"{array}[i][{self.index()}]", f"{self.vector(dtypes)}[k % 3]"]
        )

    def divisor(self, value):
        return value if self.is_faulty() else f"({value} | 1)"

    def integer(self, depth=2):
        if depth == 0:
            return self.pick(
                lambda: self.choice(["i", "j", "np.int16(k)", str(self.randint(0, 99))]), lambda: self.element(SIGNED)
            )
        a, b = self.integer(depth - 1), self.integer(self.randint(0, depth - 1))
        wide, unsigned = f"np.int64({a})", f"np.{self.choice(['uint8', 'uint16', 'uint32'])}"
        return self.pick(
            lambda: f"({wide} {self.choice('+-*&|^')} {b})",
            lambda: f"(int({a}) {self.choice('+-*&|^')} int({b}))",
            lambda: f"({wide} {self.choice(['//', '%'])} {self.divisor(b)})",
            lambda: (
                f"(np.{self.choice(SIGNED)}({a}) {self.choice(['+', '*', '<<', '>>', '//', '%'])} np.int8({b} % 70 | 1))"
            ),
            lambda: f"int({unsigned}({a}) {self.choice(['+', '-', '*', '>>', '<<', '//'])} {unsigned}({b} % 40 | 1))",
            lambda: f"(int({a}) {self.choice(['<<', '>>'])} int({b}) % 70)",
            lambda: f"({self.choice(['-', '~', 'abs'])}({a}) ** {self.randint(1, 3)})",
            lambda: f"{self.choice(['min', 'max'])}({wide}, {b})",
            lambda: f"({wide} if {self.condition(depth - 1)} else {self.element(['uint32', 'bool'])})",
            lambda: f"np.{self.choice(SIGNED)}({self.unsigned(depth - 1)})",
            lambda: (
                f"{self.choice(['int', 'round', 'math.floor'])}(np.fmin(np.fmax({self.real(depth - 1)}, -1e20), 1e20))"
            ),
            lambda: (
                f"({self.vector(SIGNED)} - {self.vector(SIGNED)}).{self.choice(['sum', 'prod', 'max', 'argmin'])}()"
            ),
        )

    def unsigned(self, depth):
        leaf = self.pick(lambda: "h", lambda: self.element(["uint64"]), lambda: f"np.uint64({self.integer(0)})")
        if depth == 0:
            return leaf
        other = self.choice([self.unsigned(depth - 1), self.element(["uint32", "uint8"]), "0x9E3779B97F4A7C15"])
        return f"({leaf} {self.choice(['+', '-', '*', '^', '>>', '//', '%'])} {self.divisor(other)})"

    def real(self, depth=2):
        if depth == 0:
            return self.pick(lambda: self.choice(["x", "y", "0.1", "-2.5"]), lambda: self.element(FLOATS))
        a, b = self.real(depth - 1), self.pick(lambda: self.real(depth - 1), lambda: self.integer(depth - 1))
        return self.pick(
            lambda: f"({a} * 1.0 {self.choice(['+', '-', '*', '/', '//', '%'])} {b})",
            lambda: f"({b} {self.choice('+-*/')} {self.element(FLOATS)})",
            lambda: (
                f"{self.choice(['-', 'abs', 'float', 'np.float32', 'np.rint', 'np.floor', 'math.sqrt'])}({a} * 1.0)"
            ),
            lambda: f"{self.choice(['min', 'max', 'np.minimum', 'np.fmax'])}({a} * 1.0, {b})",
            lambda: f"({a} * 1.0 if {self.condition(depth - 1)} else {b})",
            lambda: f"({a} * 1.0 {self.choice(['and', 'or'])} {b})",
            lambda: f"({self.vector(FLOATS)} * {b}).{self.choice(['sum', 'mean', 'min'])}()",
            lambda: f"np.dot({self.vector(FLOATS)}, {self.vector(SIGNED)})",
            lambda: f"{self.complex(depth - 1)}.{self.choice(['real', 'imag'])}",
        )

    def complex(self, depth):
        leaf = self.pick(lambda: "z", lambda: self.element(["complex64", "complex128"]))
        return (
            f"({leaf} {self.choice('+-*')} {self.choice([self.complex(depth - 1), self.real(0)])})" if depth else leaf
        )

    def condition(self, depth=1):
        a, b = (self.choice([self.integer, self.real, self.unsigned])(depth) for _ in range(2))
        comparison = f"{a} {self.choice(['<', '<=', '==', '!=', '>', '>='])} {b}"
        return self.choice(
            [
                comparison,
                comparison,
                f"({self.element(['bool'])} or {comparison})",
                f"({self.vector(SIGNED)} > 0).all()",
            ]
        )

    def count(self):
        return f"int({self.integer(0)}) % 4"

    def simple(self):
        if self.is_faulty():
            step = f"int({self.integer(0)}) % 3"
            return self.choice(
                [
                    [f"assert {self.condition()}"],
                    ["j = late"],
                    [f"j = len(range(0, 5, {step}))"],
                    [f"int64s[i, : j % 4] = {self.vector(SIGNED)}"],
                ]
            )
        return [
            self.pick(
                lambda: f"j = np.int64({self.integer()})",
                lambda: f"{self.choice('xy')} = {self.real()}",
                lambda: f"x {self.choice('+-*')}= {self.real(1)} * 1.0",
                lambda: f"late = y = np.int64({self.integer(1)})",
                lambda: f"h = {self.unsigned(2)}",
                lambda: f"z = {self.complex(2)}",
                lambda: f"int64s[i, {self.index()}] {self.choice('+^')}= {self.integer()}",
                lambda: f"narrow[i, {self.index()}] = {self.integer()}",
                lambda: f"float64s[i, {self.index()}] = {self.real()}",
                lambda: f"float64s[i, ::2] += {self.vector(FLOATS)} {self.choice('+-*/')} {self.vector(DTYPES[:-2])}",
            )
        ]


def _inputs(random):
    def values(dtype):
        kind, shape = np.dtype(dtype).kind, (ITEMS, WIDTH)
        if kind in "iu":
            info = np.iinfo(dtype)
            return random.integers(info.min, info.max, shape, dtype, endpoint=True) >> random.choice(
                [0, info.bits - 4], shape
            ).astype(dtype)
        scaled = random.normal(size=shape) * random.choice([0, 1, 1, 1, 100], shape)
        return (scaled > 0 if kind == "b" else scaled + (1j * scaled[::-1] if kind == "c" else 0)).astype(dtype)

    return [values(dtype) for dtype in DTYPES]


def check(seed):
    writer = Expressions(seed)
    parameters = ", ".join([*(f"{dtype}_" for dtype in DTYPES), *(f"{dtype}s" for dtype in OUTPUTS), "narrow"])
    lines = [
        f"def function(item, first, {parameters}):",
        "    i = first + item.get_id(0)",
        "    j, k, x, y, h, z = np.int64(i), 1, 0.5, -1.5, np.uint64(7), 1j",
        "    if i > 2:",
        "        late = j",
        *writer.block(writer.randint(0, 2), length=3),
        "    int64s[i, :2], float64s[i, 1], float64s[i, 3], complex128s[i, 0] = (j, np.int64(h)), x, y, z",
    ]
    source = "\n".join(lines)
    kernel = lp.kernel(fma=False)(define(source)["function"])
    arrays = [
        *_inputs(np.random.default_rng(seed)),
        *(np.zeros((ITEMS, WIDTH), dtype) for dtype in [*OUTPUTS, writer.choice(DTYPES)]),
    ]

    def run(call, first=0, count=ITEMS):
        return outcome(lambda *arrays: call(kernel, lp.Range(count), first, *arrays), *arrays)

    got, expected = run(lp.call_kernel), run(lp.kernel_api.call_kernel)
    # A device may report the fault of any work-item.
    if isinstance(got, type) and any(run(lp.kernel_api.call_kernel, item, 1) is got for item in range(ITEMS)):
        expected = got
    return verdict(source, got, expected)
