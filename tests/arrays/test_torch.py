"""PyTorch's tensors on the host, and the arrays of any other library, as arguments on every device."""

import numpy as np
import pytest
import torch

import lapilli as lp


@lp.kernel
def add_to(out, x):
    j, i = lp.global_id(0), lp.global_id(1)
    out[i, j] += x[i, j]


class Producer:
    """It has DLPack and nothing else. On any device but the host, it gives a copy when it is asked for one there."""

    def __init__(self, memory, device=1):
        self.memory, self.device = memory, device

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, dl_device=None, **options):
        assert self.device == 1 or dl_device == (1, 0)
        return (self.memory if self.device == 1 else self.memory.copy()).__dlpack__(**options)


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int64, torch.float16, torch.bfloat16, torch.float64, torch.complex64]
)
def test_what_a_kernel_writes_arrives_in_a_tensor(device, dtype):
    out, x = torch.arange(48).reshape(2, 4, 6).to(dtype)
    expected = out.clone()
    expected.T[::2] += x[1, :4]
    add_to.forall((4, 3))(out.T[::2], x[1, :4].expand(3, 4))
    assert torch.equal(out, expected)


def test_bfloat16_passes_through_dlpack_in_both_directions(device):
    tensor = torch.tensor([[1.5, -3e30], [0.1, 7]], dtype=torch.bfloat16).T
    for source in (tensor, Producer(tensor)):
        ours = lp.from_dlpack(source)
        assert (ours.dtype, ours.tolist()) == (lp.bfloat16, tensor.tolist())
    shared = lp.asarray(tensor, usm_type="shared")
    back = torch.from_dlpack(shared)
    assert back.dtype == torch.bfloat16 and torch.equal(back, tensor)
    back[0, 0] = 2
    assert shared[0, 0] == 2


def test_any_producer_serves_as_an_argument_and_as_an_operand(device):
    out, x = np.ones((2, 1, 3))
    add_to.forall((3, 1))(Producer(out), x=Producer(x, device=10))
    assert (
        out.tolist()
        == lp.asarray(Producer(out)).tolist()
        == lp.add(Producer(x, 10), torch.ones(3)).tolist()
        == [[2] * 3]
    )
    with pytest.raises(ValueError, match="read-only"):
        add_to.forall((3, 1))(Producer(out, device=10), x)
        lp.synchronize()


def test_a_write_spoils_a_gradient_that_needs_the_old_values_and_a_read_does_not(device):
    x = torch.ones(1, 1, requires_grad=True)
    y = x.exp()
    add_to.forall((1, 1))(torch.zeros(1, 1), y)
    y.backward(retain_graph=True)
    add_to.forall((1, 1))(y, x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (torch.ones(1, 1, dtype=torch.complex64).conj(), "resolve_conj"),
        (torch.ones(1, 1, dtype=torch.complex64).conj().imag, "resolve_neg"),
        (torch.ones(1, 1, dtype=torch.float8_e4m3fn), "`Tensor` of torch.float8_e4m3fn"),
        (torch.ones(1, 1).to_sparse(), "cannot take this `Tensor`"),
        (torch.ones(1, 1, device="meta"), "cannot take this `Tensor`"),
    ],
)
def test_a_tensor_whose_memory_is_not_its_values_is_refused(tensor, message):
    with pytest.raises(TypeError, match=message):
        add_to.forall((1, 1))(np.zeros((1, 1), np.complex64), tensor)


def test_a_shared_array_is_a_tensor_with_no_copy(compiled):
    a = lp.zeros((1, 2), usm_type="shared")
    tensor = torch.from_dlpack(a)
    tensor += 1
    add_to.forall((2, 1))(a, tensor)
    assert tensor.tolist() == a.tolist() == [[2, 2]]
