"""PyTorch and CuPy on an NVIDIA GPU. The suite does not collect this file: give it to pytest by name, on such a machine."""

import cupy
import numpy as np
import pytest
import torch

import lapilli as lp

LIBRARIES = {"torch": lambda a: torch.as_tensor(a, device="cuda"), "cupy": cupy.asarray}
each_library = pytest.mark.parametrize("theirs", LIBRARIES.values(), ids=list(LIBRARIES))


@lp.kernel
def step(x, addend):
    i = lp.global_id(0)
    x[i] = (x[i] * 3 + addend) % 1000003


@lp.kernel
def add_to(out, x):
    j, i = lp.global_id(0), lp.global_id(1)
    out[i, j] += x[i, j]


@pytest.mark.parametrize("share", [*LIBRARIES.values(), torch.from_dlpack, cupy.from_dlpack])
def test_our_array_is_theirs_with_no_copy(share):
    a = lp.zeros((3, 4), np.float32)
    seen = share(a.T[1:])
    seen += 2
    a[0] = 5
    assert a.tolist() == [[5] * 4, [0, 2, 2, 2], [0, 2, 2, 2]] and seen.tolist() == [[5, 2, 2]] * 3
    assert np.from_dlpack(a).tolist() == a.tolist()


@each_library
@pytest.mark.parametrize("owner", ["ours", "theirs"])
def test_a_thousand_steps_alternate(theirs, owner):
    expected = np.arange(100_003)
    ours = lp.asarray(expected)
    seen = theirs(ours if owner == "ours" else expected)
    for turn in range(1000):
        seen += turn
        step.forall(expected.size)(ours if owner == "ours" and turn % 3 else seen, 7)
        expected = ((expected + turn) * 3 + 7) % 1000003
    assert seen.tolist() == expected.tolist()


@pytest.mark.parametrize("owner", ["ours", "theirs"])
def test_a_launch_waits_for_a_busy_stream(owner):
    ours = lp.zeros(1 << 20, np.int64)
    with torch.cuda.stream(torch.cuda.Stream()):
        seen = torch.as_tensor(ours if owner == "ours" else ours.asnumpy(), device="cuda")
        for _ in range(3):
            torch.cuda._sleep(100_000_000)
            seen += 1
            step.forall(ours.size)(ours if owner == "ours" else seen, 0)
        assert (seen == 39).all()


@each_library
@pytest.mark.parametrize("key", [np.s_[0], np.s_[:, :, 3], np.s_[1, ::2, 2:4], np.s_[:, :3, 5], np.s_[0, :0]])
def test_writes_to_views_arrive(theirs, key):
    host = np.arange(2 * 30 * 70 * 110, dtype=np.float32).reshape(2, 30, 70, 110)
    both = theirs(host)
    add_to.forall(host[0][key].shape)(both[0][key].T, both[1][key].T)
    host[0][key] += host[1][key]
    assert np.array_equal(lp.asarray(both).asnumpy(), host)


def test_a_gradient_passes_gradcheck():
    @lp.kernel
    def cube(x, factor, out):
        i = lp.global_id(0)
        out[i] = x[i] ** 3 if factor is None else 3 * x[i] ** 2 * factor[i]

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            cube.forall(len(x))(x, None, out := torch.empty_like(x))
            return out

        @staticmethod
        def backward(context, gradient):
            cube.forall(len(gradient))(*context.saved_tensors, gradient, out := torch.empty_like(gradient))
            return out

    assert torch.autograd.gradcheck(Cube.apply, torch.randn(9, dtype=torch.float64, device="cuda", requires_grad=True))


def test_what_cannot_work_is_an_error():
    tensor = torch.ones(2, 2, device="cuda")
    with pytest.raises(ValueError, match="arrays on both"):
        add_to.forall((2, 2))(tensor, lp.ones((2, 2), device="cpu"))
    with pytest.raises(TypeError, match="float8"):
        add_to.forall((2, 2))(tensor, tensor.to(torch.float8_e4m3fn))
    with pytest.raises(IndexError):
        add_to.forall((3, 2))(tensor, tensor)
    assert (tensor == 1).all()
