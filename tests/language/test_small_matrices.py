"""Linear algebra on the rows of arrays, against NumPy."""

import numpy as np
import pytest

import lapilli as lp
from support import define

EXPRESSIONS = [
    "a @ b @ v",
    "np.outer(v, w) + np.eye(len(tuple(v)), dtype=np.float32) * np.trace(a)",
    "np.linalg.norm(v) + np.linalg.norm(a) + np.linalg.norm(w, 1) + np.linalg.norm(w, np.inf) + np.linalg.norm(v, 3)",
    "np.linalg.norm(a, axis=0)",
    "np.linalg.det(a)",
    "np.linalg.inv(a @ b.T)",
    "np.linalg.solve(a, v)",
    "np.linalg.solve(a, b)",
]


def on_rows(expression, *arrays, shape, dtype):
    source = f"def rows(a, b, v, w):\n    return {expression}\n\n"
    source += (
        "@lp.kernel\ndef kernel(a, b, v, w, out):\n    i = lp.global_id(0)\n    out[i] = rows(a[i], b[i], v[i], w[i])"
    )
    out = np.zeros((len(arrays[0]), *shape), dtype)
    define(source)["kernel"].forall(len(out))(*arrays, out)
    return out


def check(expression, size, dtype):
    random = np.random.default_rng(size)
    # Rolling a dominant diagonal keeps the matrices well conditioned, and makes elimination swap rows.
    a, b = np.roll(random.uniform(-2, 2, (2, 3, size, size)) + 9 * np.eye(size), 1, axis=2).astype(dtype)
    v, w = random.uniform(-9, 9, (2, 3, size)).astype(dtype)
    if dtype == np.complex128:
        a, v = a + 1j * b.swapaxes(1, 2) / 4, v + 1j * w
    expected = np.array(
        [eval(expression, {"np": np, **dict(zip("abvw", row, strict=True))}) for row in zip(a, b, v, w, strict=True)]
    )
    got = on_rows(expression, a, b, v, w, shape=expected.shape[1:], dtype=expected.dtype)
    np.testing.assert_allclose(
        got, expected, rtol=0, atol=abs(expected).max() * (1e-5 if dtype == np.float32 else 1e-13)
    )


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize(("size", "dtype"), [(3, np.float32), (4, np.float64)])
def test_an_expression_agrees(device, expression, size, dtype):
    check(expression, size, dtype)


@pytest.mark.parametrize(("size", "dtype"), [(1, np.float32), (2, np.int32), (3, np.complex128)])
def test_other_sizes_and_types(device, size, dtype):
    check("np.linalg.solve(a, v) * np.linalg.det(a) * np.linalg.norm(v)", size, dtype)


def test_cross_products(device):
    check("np.cross(v, w) + np.cross(a[0], (0, 0, 1))", 3, np.float32)


@pytest.mark.parametrize(
    ("expression", "size", "error"),
    [
        ("np.linalg.solve(a * 0, v)", 3, np.linalg.LinAlgError),
        ("np.linalg.inv(a * v[:, None] * 3)", 3, np.linalg.LinAlgError),
        ("np.linalg.inv(a[:2])", 3, lp.CompileError),
        ("np.cross(a, v)", 3, lp.CompileError),
        ("np.outer(a, v)", 3, lp.CompileError),
        ("np.linalg.det(a)", 5, lp.CompileError),
        ("np.linalg.norm(a, 2)", 3, lp.CompileError),
        ("np.cross(v, w)", 4, lp.CompileError),
    ],
)
def test_an_error_names_the_users_line(compiled, expression, size, error):
    with pytest.raises(error) as raised:
        on_rows(expression, *np.ones((2, 1, size, size)), *np.ones((2, 1, size)), shape=(size,), dtype=float)
        lp.synchronize()
    assert expression in str(raised.value) and "linear_algebra" not in str(raised.value)


def test_a_determinant_of_large_entries_does_not_cancel(device):
    a = (1e4 + np.float32([[[1, 0, 0], [0, 1, 0], [0, 0, 1]]])).astype(np.float32)
    got = on_rows("np.linalg.det(a)", a, a, a[0], a[0], shape=(), dtype=np.float32)
    np.testing.assert_allclose(got, 30001, rtol=2e-3)
