"""What programs for numba-dpex take from dpctl and dpnp, and `AtomicRef` on the host."""

import math

import numpy as np
import pytest

import lapilli as lp


def test_a_device_describes_itself(device, capsys):
    own = lp.ones(1).device.sycl_device
    own.print_device_info()
    assert device.name in capsys.readouterr().out
    assert (own.info.name, own.info.float64) == (own.name, own.has_aspect_fp64)
    assert own == lp.select_default_device() == lp.SyclDevice(own.filter_string) == lp.SyclQueue().sycl_device


def test_a_filter_string_names_a_type_of_device():
    cpu = lp.select_cpu_device()
    assert [lp.get_device(name) for name in ("opencl:cpu:0", "level_zero:cpu", "cpu:0")] == [cpu] * 3
    assert (lp.get_devices(device_type="cpu"), lp.get_num_devices()) == ([cpu], len(lp.list_devices()))
    with pytest.raises(lp.DeviceError):
        lp.get_device("opencl:cpu:1")


def test_a_queue_places_an_array():
    queue = lp.SyclQueue("cpu")
    for make in (lp.empty, lp.ones, lp.arange, lp.eye, lp.asarray, lp.array, lp.zeros_like):
        assert make(3, sycl_queue=queue).sycl_queue == queue
    with pytest.raises(ValueError, match="belongs to"):
        lp.ones(3, device="sim", sycl_queue=queue)


def test_a_queue_copies_bytes(device):
    queue, source, target = lp.SyclQueue(), lp.arange(1, 4, dtype=lp.int32, usm_type="host"), lp.zeros(3, lp.int32)
    copied = queue.memcpy_async(lp.get_usm_ndarray(target).usm_data, source.usm_data, 8, [lp.SyclEvent()])
    copied.wait()
    host = np.full(3, 9, np.int32)
    queue.memcpy(host, target.usm_data, 12)
    assert host.tolist() == [1, 2, 0]
    with pytest.raises(ValueError, match="cannot copy 13 bytes"):
        queue.memcpy(host, target.usm_data, 13)


def test_erf_works_on_arrays_and_in_compiled_code(device):
    @lp.dpjit
    def doubled(x):
        return 2 * lp.erf(x)

    @lp.kernel
    def in_place(x):
        x[lp.global_id(0)] = lp.erf(x[lp.global_id(0)])

    x, wanted = lp.array([-1, 0, 0.5], lp.single), np.float32([math.erf(-1), 0, math.erf(0.5)])
    np.testing.assert_allclose(doubled(x).asnumpy(), 2 * wanted, rtol=1e-6, strict=True)
    in_place.forall(3)(x)
    np.testing.assert_allclose(x.asnumpy(), wanted, rtol=1e-6)


@pytest.mark.parametrize("make", [np.array, lp.array])
def test_an_atomic_reference_works_on_the_host(device, make):
    a, expected = make([[1, 2], [3, 4]], np.int32), np.array([0], np.int32)
    ref = lp.AtomicRef(a, (1, 0), lp.MemoryOrder.ACQ_REL)
    assert (ref.fetch_add(4), ref.fetch_max(2), ref.exchange(5), ref.load()) == (3, 7, 7, 5)
    lp.atomic_fence(ref.memory_order, ref.memory_scope)
    assert [ref.compare_exchange(expected, 8) for _ in range(2)] == [False, True]
    assert a.tolist() == [[1, 2], [8, 4]]
    with pytest.raises(IndexError, match="2 axes"):
        lp.AtomicRef(a, 0)


def test_a_range_names_its_dimensions():
    assert (lp.Range(2, 3).dim0, lp.Range(2, 3).dim1, lp.Range(2, 3).dim2) == (2, 3, -1)


def test_the_class_of_arrays_makes_one_or_a_view(device):
    whole = lp.arange(6, dtype=lp.int32)
    lp.ndarray(shape=(2, 3), buffer=whole, order="F")[1, 0] = -1
    assert lp.ndarray((2,), lp.uint32, whole[:2]).tolist() == [0, 2**32 - 1]
    fresh = lp.ndarray((2, 3), usm_type="shared")
    assert (fresh.shape, fresh.dtype, fresh.usm_type, fresh.device) == ((2, 3), np.float64, "shared", device)
    with pytest.raises(TypeError, match="contiguous"):
        lp.ndarray(3, buffer=whole[::2])


def test_compare_exchange_takes_numba_dpexs_keywords(device):
    @lp.kernel
    def swap(a):
        a[0] = lp.AtomicRef(a, index=1).compare_exchange(expected_ref=a, desired=9, expected_idx=2)

    a = lp.array([0, 5, 5], lp.int32)
    lp.call_kernel(swap, lp.Range(1), a)
    assert a.tolist() == [1, 9, 5]
