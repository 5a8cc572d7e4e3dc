"""The schedules that products get, by shape. Every device can run those of a GPU."""

import numpy as np
import pytest

import lapilli as lp
from lapilli import _native
from lapilli._arrays import multiplying

SHAPES = {
    "square": (1, 70, 45, 130),
    "deep": (1, 20, 1500, 17),
    "batched": (9, 32, 32, 32),
    "tall": (1, 3, 5000, 3),
    "thin": (1, 300, 3, 4),
    "matrix times vector": (2, 37, 300, 1),
    "short rows times vector": (1, 3000, 3, 1),
    "vector times matrix": (2, 1, 700, 37),
    "long dot products": (2, 1, 20_000, 1),
    "empty": (1, 20, 0, 20),
}


@pytest.fixture(autouse=True, params=["as on a GPU", "as elsewhere"])
def schedules(request, monkeypatch):
    monkeypatch.setattr(multiplying, "_is_gpu", lambda _: request.param == "as on a GPU")
    _native.forget_replays()
    yield
    _native.forget_replays()


def check(shape, dtype, arrange=lambda x: x):
    (count, rows, terms, columns), random = shape, np.random.default_rng(0)
    a, b = (random.integers(-3, 4, (count, *own)).astype(dtype) for own in ((rows, terms), (terms, columns)))
    got = arrange(lp.array(a)) @ arrange(lp.array(b))
    np.testing.assert_array_equal(got.asnumpy(), a @ b, strict=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_by_columns", [False, True])
def test_each_shape_in_each_order(shape, is_by_columns):
    check(SHAPES[shape], np.float32, lambda x: x.swapaxes(1, 2).copy().swapaxes(1, 2) if is_by_columns else x)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", lp.bfloat16, "f8", "c16"])
@pytest.mark.parametrize("shape", ["deep", "matrix times vector"])
def test_each_dtype(shape, dtype):
    check(SHAPES[shape], dtype)


def test_the_largest_tile_is_used_once_there_are_enough_groups(monkeypatch):
    monkeypatch.setattr(multiplying, "_BUSY_GROUPS", 2)
    for dtype in ("f2", "f4", "f8"):
        check((1, 130, 70, 129), dtype)


def test_a_large_product_on_the_cpu_uses_tiles(cpu):
    with lp.profile() as times:
        check((1, 384, 390, 385), np.float32)
    assert any("tiles" in what for what, _ in times.events)


def test_one_matrix_times_a_stack_of_vectors():
    a, b = np.arange(600.0).reshape(20, 30), np.arange(90.0).reshape(3, 30, 1)
    np.testing.assert_array_equal((lp.array(a) @ lp.array(b)).asnumpy(), a @ b)
