"""Affine kernels on inputs at the edge of their launch conditions: the fast variants against the general one."""

import random

import numpy as np

import lapilli as lp
from support import define, general_variants

from .common import outcome, verdict

MARGIN = 3


class Affine(random.Random):
    """Work-item (i, j) writes `out[i, j]` alone, and reads `own` only there, so that the two may overlap."""

    def index(self, own, limit, in_loop):
        plain = [
            own,
            own,
            own,
            f"{own} + 1",
            f"{own} + {MARGIN}",
            f"{limit} - 1 - {own}",
            f"{own} // 2",
            f"{own} + shift",
        ]
        other = [f"{own} - 1", f"({own} * 7 + shift) % {limit}", f"min({own} + 5, {limit} - 1)", f"{own} & 3", "0"]
        # `v` holds small numbers, which make indices that only the data can judge.
        other += [f"int(v[{'k' if in_loop else 'j'}]) + shift", f"int(v[j]) * {'k' if in_loop else 'depth'} - 2"]
        return self.choice(plain + other + ["k", "k", "k", f"{own} + k % 3"] * 3 * in_loop)

    def load(self, in_loop=False):
        row, column = self.index("i", "rows", in_loop), self.index("j", "columns", in_loop)
        return self.choice(
            [f"a[{row}, {column}]", f"a[{row}, {column}]", f"b[{column}, {row}]", f"v[{column}]", "own[i, j]"]
        )

    def term(self, in_loop=False):
        return self.choice(
            [
                f"{self.load(in_loop)} * {self.load(in_loop)}",
                self.load(in_loop),
                "(i * big + j) % 5",
                "(j - shift) // 3",
            ]
        )

    def statement(self):
        guard = self.choice(
            [
                "0 < i < rows - 1 and 0 < j < columns - 1",
                "j + 1 < columns",
                "j < columns",
                "(i + j) % 3",
                "own[i, j] > 2",
            ]
        )
        loop = self.choice(
            [
                "range(depth)",
                "range(depth)",
                "range(1, depth, 2)",
                "range(depth - 1, -1, -1)",
                "range(j % 4)",
                "range(5)",
                "range(int(v[j]), depth)",
                "reversed(range(int(v[j]) * 3, -1, -1))",
                "range(int(v[j]) + shift - 1, columns + shift)",
            ]
        )
        return self.choice(
            [
                [f"total += {self.term()}"],
                [f"total += {self.term()}", f"total -= {self.term()}"],
                [f"if {guard}:", f"    total += {self.term()}", *["else:", "    total -= 1"] * self.randint(0, 1)],
                [f"if not ({guard}):", "    return"],
                [f"for k in {loop}:", f"    total += {self.term(True)}"],
                [f"for k in {loop}:", f"    out[i, j] += own[i, j] % 3 + {self.term(True)}"],
                [
                    f"for k in {loop}:",
                    "    assert own[i, j] + k < 20",
                    "    total += v[int(own[i, j])] // (k + 1 + shift)",
                ],
                [
                    "ratio = np.float32(0)",
                    f"for k in {loop}:",
                    f"    ratio += np.sqrt(np.float32({self.load(True)})) / (np.float32({self.load(True)}) + 3)",
                    "total += int(ratio * 2**20) % 101",
                ],
                [f"lp.atomic.add(counts, int({self.load()}) * 2 + shift, i + 1)"],
                ["k = j % 2", "while k < depth:", f"    total += {self.term(True)}", "    k += 2"],
            ]
        )

    def laid_out(self, values, is_plain):
        """A device array of these values, in a layout that may break a condition."""
        layout = (
            "plain" if is_plain else self.choice(["plain", "misaligned", "reversed", "strided", "fortran", "short"])
        )
        if layout == "misaligned":
            return lp.asarray(np.append(values.flat[:1], values))[1:].reshape(values.shape)
        if layout == "reversed":
            return lp.asarray(values[::-1])[::-1]
        if layout == "strided":
            return lp.asarray(values.repeat(2, -1))[..., ::2]
        if layout == "short":
            return lp.asarray(values)[(slice(None),) * self.randrange(values.ndim) + (slice(-1),)]
        return lp.asarray(np.asfortranarray(values) if layout == "fortran" else values)


def check(seed):
    writer = Affine(seed)
    ndim, dtype = writer.randint(1, 2), writer.choice([np.float32, np.float32, np.int32, np.float64, np.uint8])
    lines = [line for _ in range(writer.randint(1, 2)) for line in writer.statement()]
    head = ["i, j, total = lp.global_id(1), lp.global_id(0), 0", "rows, columns = shape"]
    body = "".join(f"    {line}\n" for line in [*head, *lines, "out[i, j] += total"])
    source = f"def function(out, own, a, b, v, counts, shape, depth, shift, big):\n{body}"
    function = define(source)["function"]
    fast, general, results = lp.kernel(function), lp.kernel(function), []
    for launch in range(6):
        rows, columns = (writer.choice([8, 16, 16, 13]) if ndim == 2 else 1), writer.choice([16, 32, 64, 37])
        # After two plain launches, the others strain the conditions of the variants that those made.
        scalars = (
            (min(rows, columns) if ndim == 2 else 1) + writer.choice([0, 0, MARGIN, MARGIN + (launch > 1)]),
            writer.choice([0, 2, -1 if launch > 1 else 1]),
        )
        big, layout_seed = 2 ** writer.choice([3, 3, 28, 31, 62]) if launch > 1 else 8, writer.random()

        def run(kernel, launch=launch, rows=rows, columns=columns, scalars=scalars, big=big, layout_seed=layout_seed):
            chooser, values = Affine(layout_seed), np.random.default_rng(seed)
            wide, tall = max(columns, rows) + MARGIN + 1, max(rows, 4) + MARGIN
            shapes = [(rows, columns), (rows, columns), (tall, wide), (wide, tall + 1), (wide - 1,)]
            arrays = [
                chooser.laid_out(values.integers(0, 5, shape).astype(dtype), launch < 2 or chooser.random() < 0.6)
                for shape in shapes
            ]
            arrays[1] = arrays[0] if launch > 1 and chooser.random() < 0.3 else arrays[1]
            counts = chooser.laid_out(np.zeros(11, np.int32), launch < 3)
            launcher = kernel.forall((columns, rows)[:ndim])
            result = outcome(lambda: launcher(*arrays, counts, (rows, columns), *scalars, big))
            return result or [arrays[0].asnumpy(), counts.asnumpy()]

        with general_variants():
            expected = run(general)
        got = run(fast)
        # Work-items may fail in different ways, and any of them may be the one that is reported.
        is_either = "assert" in source and isinstance(got, type) and isinstance(expected, type)
        results += verdict(f"{source}\nlaunch {launch}", got, got if is_either else expected)
        results += ["merged"] * (fast._last_run.tile != [1, 1, 1])
    return results
