"""The cases that `test_cuda_memory.py` runs, in a process where `fake_cuda.c` is CUDA's driver."""

import ctypes
import gc
import os
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lapilli as lp

driver = ctypes.CDLL(os.environ["LAPILLI_CUDA_LIBRARY"])
CUDA = (2, 1)


def counter(name):
    return ctypes.c_size_t.in_dll(driver, name)


class Interfaced:
    """Another library's array, which has only CUDA's array interface."""

    def __init__(self, memory):
        self.memory, self.__cuda_array_interface__ = memory, memory.__array_interface__


class Packed:
    """One that has only DLPack."""

    def __init__(self, memory):
        self.memory = memory

    def __dlpack_device__(self):
        return CUDA

    def __dlpack__(self, **options):
        capsule = self.memory.__dlpack__(**options)
        lp._native.relabel_dlpack(capsule, CUDA)
        return capsule


def seen_by_cuda(array):
    return np.asarray(SimpleNamespace(owner=array, __array_interface__=array.__cuda_array_interface__))


def queue_copy(to, source):
    addresses = (ctypes.c_void_p(each.ctypes.data) for each in (to, source))
    driver.cuMemcpyAsync(*addresses, ctypes.c_size_t(to.nbytes), None)


@lp.kernel
def add_to(out, x):
    j, i = lp.global_id(0), lp.global_id(1)
    out[i, j] += x[i, j]


def add(out, x, shape):
    add_to.forall(shape[::-1])(out, x)


VIEWS = {
    "whole": lambda a: a[0],
    "transposed": lambda a: a[1].T,
    "reversed": lambda a: a[2, ::-1, ::-2],
    "one column of each": lambda a: a[:, :, 3],
    "a few columns": lambda a: a[1, :, 2:4],
    "those transposed": lambda a: a[1, ::2, 2:4].T,
    "uneven": lambda a: a[:, :3, 5],
    "empty": lambda a: a[0, :0],
}


@pytest.mark.parametrize("kind", [Interfaced, Packed])
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.complex128])
@pytest.mark.parametrize("view", VIEWS.values(), ids=list(VIEWS))
def test_what_a_kernel_writes_arrives_and_nothing_else_changes(kind, dtype, view):
    out, x = np.arange(2 * 3 * 7 * 11).reshape(2, 3, 7, 11).astype(dtype)
    expected = out.copy()
    view(expected)[...] += view(x)
    add(kind(view(out)), kind(view(x)), view(x).shape)
    assert_array_equal(out, expected)


def test_only_the_elements_move_and_only_written_ones_move_back():
    out, x = np.zeros((2, 100, 1000), np.float32)
    counter("copied_bytes").value = 0
    add(Interfaced(out[:, :1]), Interfaced(x[:, 5:6]), (100, 1))
    assert counter("copied_bytes").value == 3 * 400


def test_arguments_that_overlap_in_cuda_overlap_in_the_kernel():
    @lp.kernel
    def chain(first, second):
        first[1] = 5
        second[1] = second[0] + 1

    theirs, ours = np.zeros(3, int), lp.zeros(3, int)
    chain.forall(1)(Interfaced(theirs[:2]), second=Packed(theirs[1:]))
    chain.forall(1)(ours, Interfaced(seen_by_cuda(ours)[1:]))
    assert theirs.tolist() == ours.tolist() == [0, 5, 6]


def test_a_launch_comes_after_the_work_that_cuda_has_queued():
    theirs, ours, ones = np.zeros((1, 4)), lp.zeros((1, 4)), np.ones((1, 4))
    lent = seen_by_cuda(ours)
    queue_copy(theirs, ones)
    add(Interfaced(theirs), ones, (1, 4))
    queue_copy(lent, theirs)
    add(ours, lp.ones((1, 4)), (1, 4))
    assert lent.tolist() == [[3] * 4], "and CUDA sees its result with no wait"
    for read in lp.asnumpy, lambda a: (a + 0).asnumpy(), lambda a: a.copy().asnumpy():
        ones += 1
        queue_copy(lent, ones)
        assert_array_equal(read(ours), ones)
    queue_copy(lent, ones)
    ours[...] = np.full((1, 4), 9.0)
    driver.cuCtxSynchronize()
    assert lent.tolist() == [[9] * 4]


def test_memory_that_was_lent_is_reused_only_after_cudas_work():
    ones = np.ones(1000)
    queue_copy(seen_by_cuda(lp.empty(1000)), ones)
    fresh = lp.zeros(1000)
    lp.synchronize()
    driver.cuCtxSynchronize()
    assert not fresh.any()


def test_a_mapping_ends_with_its_memory():
    before = counter("mappings").value
    assert seen_by_cuda(lp.ones(1 << 23))[-1] == 1
    gc.collect()
    lp._native.inject(lp.get_device().index, 1)
    lp.empty(1)
    assert counter("mappings").value == before


def test_dlpack_gives_cuda_the_memory_and_numpy_a_copy():
    a = lp.arange(6.0).reshape(2, 3).T[1:]
    assert a.__dlpack_device__() == CUDA
    assert_array_equal(np.from_dlpack(a), [[1, 4], [2, 5]])

    def consumed(**options):
        capsule = a.__dlpack__(max_version=(1, 0), **options)
        assert lp._native.relabel_dlpack(capsule, (1, 0)) == CUDA
        return np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))

    consumed(stream=1)[0, 0] = -1
    consumed(dl_device=CUDA, copy=False)[0, 1] = -4
    consumed(dl_device=CUDA, copy=True)[1] = 0
    assert a.tolist() == [[-1, -4], [2, 5]]
    with pytest.raises(BufferError, match=r"cannot be exported to DLPack's device \(2, 0\)"):
        a.__dlpack__(dl_device=(2, 0))


def test_only_device_arrays_of_that_gpu_are_lent():
    for other in lp.ones(2, usm_type="shared"), lp.ones(2, device="cpu"), lp.ones(2, device="sim"), lp.ones(2).sum():
        assert not hasattr(other, "__cuda_array_interface__") and other.__dlpack_device__() == (1, 0)


def test_array_functions_take_them():
    theirs, ours = np.arange(4), lp.arange(4)
    for copy in lp.asarray(Interfaced(theirs)), lp.array(Packed(theirs[::-1]))[::-1], lp.add(ours, Packed(theirs * 0)):
        copy[0] += 7
        assert copy.tolist() == [7, 1, 2, 3] and theirs[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        lp.from_dlpack(Packed(theirs))[0] = 1
    with pytest.raises(BufferError):
        lp.from_dlpack(Packed(theirs), copy=False)
    lp.from_dlpack(Packed(seen_by_cuda(ours)), copy=False)[0] = 5
    ours[1:] = Interfaced(theirs[:3])
    assert lp.concatenate([ours[Interfaced(theirs)], Packed(theirs)]).tolist() == [5, 0, 1, 2, 0, 1, 2, 3]


@pytest.mark.parametrize("tool", ["check", "simulate"])
def test_the_checker_and_the_simulator_write_back(tool):
    out = np.ones((2, 2))
    if tool == "check":
        with lp.check():
            add(Interfaced(out), Packed(out.copy()), (2, 2))
    else:
        lp.kernel_api.call_kernel(add_to, lp.Range(2, 2), Interfaced(out), Packed(out.copy()))
    assert (out == 2).all()


def test_mistakes_are_errors_and_leave_the_array_alone():
    out = np.zeros((2, 2))
    with pytest.raises(IndexError):
        add(Interfaced(out), np.ones((2, 2)), (3, 2))
    with pytest.raises(ValueError, match=r"arrays on both cpu and llvmpipe"):
        add(Interfaced(out), lp.ones((2, 2), device="cpu"), (2, 2))
    with pytest.raises(ValueError, match="read-only"):
        add(Interfaced(np.broadcast_to(out, (2, 2))), out, (2, 2))
        lp.synchronize()
    with pytest.raises(TypeError, match="no such dtype"):
        add(Interfaced(out.view("V8")), out, (2, 2))
    counter("on_other_gpu").value = out.ctypes.data
    with pytest.raises(ValueError, match=r"on cuda:0 \(Fake 0\), which is not among Lapilli's devices"):
        add(Interfaced(out), out, (2, 2))
    counter("on_other_gpu").value = 0
    assert not out.any()


def test_bfloat16_is_lent_and_comes_back():
    ours = lp.array([1.5, -3e30], lp.bfloat16)
    lent = SimpleNamespace(dtype=ours.dtype, __cuda_array_interface__=ours.__cuda_array_interface__)

    class Exported:
        __dlpack_device__ = staticmethod(ours.__dlpack_device__)

        def __dlpack__(self, **options):
            return ours.__dlpack__(max_version=options.get("max_version"), dl_device=ours.__dlpack_device__())

    for theirs in (lent, Exported()):
        back = lp.asarray(theirs)
        assert (back.dtype, back._memory, back.tolist()) == (ours.dtype, ours._memory, ours.tolist())
