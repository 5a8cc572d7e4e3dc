"""Seeded pairs of a NumPy array and a device array, with the same values in the same layout."""

import numpy as np

import lapilli as lp

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, np.inf, -np.inf, np.nan]


class Source:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def shape(self, least=0, most=4):
        return tuple(self.pick([0, 1, 1, 2, 2, 3, 3, 4, 5, 7]) for _ in range(self.random.integers(least, most + 1)))

    def values(self, shape, dtype, is_tame=False):
        """Tame values are small whole numbers, on which every sum and product is exact."""
        random = self.random
        if is_tame or dtype.kind == "b":
            values = random.integers(0 if dtype.kind in "bu" else -2, 2 if dtype.kind == "b" else 3, shape)
            return np.asarray(values + 1j * random.integers(-1, 2, shape) if dtype.kind == "c" else values).astype(
                dtype
            )
        if dtype.kind in "iu":
            info = np.iinfo(dtype)
            wide = random.integers(info.min, info.max, shape, dtype, endpoint=True)
            edges = random.choice(
                np.array([info.min, info.max, 0, 1, 2, 7, info.max // 2, -1 if info.min else 3], dtype), shape
            )
            return np.where(random.random(shape) < 0.5, wide, edges)
        if dtype.kind == "c":
            return np.asarray(random.normal(0, 2, shape) + 1j * random.normal(0, 2, shape)).astype(dtype)
        return np.where(random.random(shape) < 0.3, random.choice(SPECIAL, shape), random.normal(0, 3, shape)).astype(
            dtype
        )

    def pair(self, shape, dtype=None, is_tame=False):
        dtype, order = self.pick(DTYPES) if dtype is None else np.dtype(dtype), self.random.permutation(len(shape))
        steps = [self.pick([1, 1, 1, 2, -1]) for _ in shape]
        whole = self.values(tuple(shape[axis] * abs(steps[axis]) for axis in order), dtype, is_tame)
        key = (*(slice(None, None, step) for step in steps), ...)
        return tuple(array.transpose(np.argsort(order).tolist())[key] for array in (whole, lp.asarray(whole)))

    def broadcastable(self, shape):
        return tuple(self.pick([extent, extent, 1]) for extent in shape[self.random.integers(len(shape) + 1) :])


def assert_same(got, expected, context="", ulps=0):
    assert isinstance(got, lp.ndarray), context
    got, expected = got.asnumpy(), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), context
    if ulps and got.dtype.kind in "fc":
        info = np.finfo(got.dtype)
        floor = float(info.eps) * ulps if got.dtype.kind == "c" else float(info.smallest_normal)
        np.testing.assert_allclose(got, expected, float(info.eps) * ulps, floor, err_msg=str(context))
    else:
        np.testing.assert_array_equal(got, expected, str(context))


def agree(operation, *pairs, context="", ulps=0):
    """Runs `operation(module, *arrays)` with NumPy and on the device. Both give one result, or one kind of error."""
    host, device = ([pair[side] for pair in pairs] for side in (0, 1))
    context = (context, [(array.dtype, array.shape, array.strides) for array in host])
    try:
        with np.errstate(all="ignore"):
            expected = operation(np, *host)
    except (IndexError, OverflowError, TypeError, ValueError) as error:
        kind = next(kind for kind in (IndexError, OverflowError, TypeError, ValueError) if isinstance(error, kind))
        with np.testing.assert_raises(kind):
            operation(lp, *device)
            lp.synchronize()
        return
    got = operation(lp, *device)
    assert_same(lp.asarray(got) if isinstance(got, np.generic) else got, expected, context, ulps)
