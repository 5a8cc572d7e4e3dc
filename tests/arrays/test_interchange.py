"""The kinds of memory, and the ways in and out: NumPy, DLPack, files and plots."""

import gc
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lapilli as lp
from support import once, run_script

VIEWS = """
    @lp.kernel
    def double(x):
        x[lp.global_id(0)] *= 2

    def moves(work):
        with lp.profile() as profile:
            work()
        return [what.split()[0].partition(".")[0] for what, _ in profile.events]

    a = lp.arange(8, usm_type=KIND)
    double.forall(8)(a)
    view = np.asarray(a)
    assert view.tolist() == list(range(0, 16, 2))
    view[0] = 50
    double.forall(4)(a[:4])
    assert view[:5].tolist() == [100, 4, 8, 12, 8]
    view[7], a[1] = -1, 7
    a[2:4] = lp.asarray([5, 6])
    a += 1
    view[6] = 0
    assert view.tolist() == a.tolist() == (a + 0).tolist() == a.copy().tolist() == [101, 8, 6, 7, 9, 11, 0, 0]
    print(moves(lambda: double.forall(8)(a)))
    view[0] = 3
    del view
    double.forall(8)(a)
    print(moves(lambda: double.forall(8)(a)))
    view = np.asarray(a[::-1])
    del a
    junk = [lp.full(8, 99, usm_type=KIND) for _ in range(5)]
    assert view.tolist() == [0, 0, 88, 72, 56, 48, 64, 12]
"""


@pytest.mark.parametrize("kind", ["shared", "host"])
@pytest.mark.parametrize("disabled", ["", "unified_memory"])
def test_a_view_and_a_kernel_see_each_others_writes(tmp_path, kind, disabled):
    result = run_script(tmp_path, VIEWS.replace("KIND", repr(kind)), LAPILLI_DISABLE=disabled)
    assert result.returncode == 0, result.stderr
    migrates = kind == "shared" and (disabled or "unified_memory" not in lp.get_device().features)
    assert result.stdout.splitlines() == [
        str(["upload", "double", "download"] if migrates else ["double"]),
        "['double']",
    ]


@pytest.mark.parametrize("kind", ["shared", "host"])
def test_a_view_that_is_passed_to_a_kernel_is_the_array_itself(device, kind):
    def overlap(p, q):
        p[0] = 5
        q[1] = p[0] + q[0]

    a = lp.zeros(2, int, usm_type=kind)
    once(overlap, a, np.asarray(a))
    assert a.tolist() == [5, 10]


def test_a_fault_is_raised_before_a_view_shows_its_results(compiled):
    a = lp.zeros(2, usm_type="shared")
    lp.kernel(lambda x: x.fill(x[2])).forall(1)(a)
    with pytest.raises(IndexError):
        np.asarray(a)


def test_kinds_are_kept_and_combined(device):
    host, shared, plain = (lp.ones(3, usm_type=kind) for kind in ("host", "shared", "device"))
    results = (
        host * 2,
        host + shared,
        shared + plain,
        shared.sum(),
        lp.zeros_like(host),
        shared[[0, 1]],
        lp.asarray(plain, usm_type="host"),
    )
    assert [result.usm_type for result in results] == ["host", "shared", "device", "shared", "host", "shared", "host"]
    np.array(plain)[0] = np.array(shared)[0] = lp.asnumpy(shared)[0] = 9
    assert plain.tolist() == shared.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="usm_type"):
        lp.zeros(1, usm_type="managed")


def unusual_arrays(folder):
    base = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    np.save(folder / "a.npy", base)
    return [
        base[:, ::2, 1::2],
        base[::-1, :, ::-1],
        np.asfortranarray(base),
        np.broadcast_to(base[0, 0], (3, 4)),
        np.frombuffer(base.tobytes(), np.int32),
        base[:0],
        np.array(2.5),
        np.frombuffer(b"\0" + base.tobytes(), np.float32, offset=1),
        base.astype(">f8"),
        np.load(folder / "a.npy", mmap_mode="r"),
        [[1, 2], [3, 4]],
        range(4),
    ]


def test_any_numpy_array_goes_in_unchanged_in_value(device, tmp_path):
    for source in unusual_arrays(tmp_path):
        assert_array_equal(lp.asarray(source).asnumpy(), source)
        assert_array_equal((lp.zeros((), np.int8) + source).asnumpy(), source)


@pytest.mark.parametrize("source", [np.array(["a"]), np.array([None]), [[1], [object()]], np.array([0], "M8[s]")])
def test_other_dtypes_are_refused_by_name(device, source):
    with pytest.raises(TypeError, match=str(np.asarray(source).dtype).replace("[", r"\[")):
        lp.asarray(source)


def test_a_mask_is_never_dropped():
    masked = np.ma.masked_less([1.0, 2.0], 2)
    for attempt in (lambda: lp.asarray(masked), lambda: lp.ones(2) + masked, lambda: lp.ones(2).fill(masked)):
        with pytest.raises(TypeError, match="masked"):
            attempt()


@pytest.mark.parametrize("kind", ["shared", "host"])
def test_dlpack_needs_no_copy_of_a_shared_or_host_array(compiled, kind):
    a = lp.arange(6, usm_type=kind)
    view = np.from_dlpack(a[::2], copy=False)
    back = lp.from_dlpack(view[1:], copy=False)
    del a
    gc.collect()
    back += 10
    assert (view.tolist(), back.usm_type) == ([0, 12, 14], kind)


def test_dlpack_copies_anything_else(device):
    host = np.arange(6.0).reshape(2, 3).T
    assert_array_equal(np.from_dlpack(lp.from_dlpack(host)), host)
    with pytest.raises(BufferError):
        np.from_dlpack(lp.ones(2), copy=False)


def test_saving_and_plotting(device):
    from matplotlib.figure import Figure

    a, file = lp.arange(12, dtype=np.float32).reshape(3, 4), io.BytesIO()
    np.save(file, a)
    assert_array_equal(np.load(io.BytesIO(file.getvalue())), a.asnumpy(), strict=True)
    axes = Figure().subplots()
    assert_array_equal(axes.imshow(a).get_array(), a.asnumpy())
    assert axes.plot(a[0], a[1])[0].get_ydata().tolist() == [4, 5, 6, 7]
    assert axes.hist(a.ravel(), 2)[0].tolist() == [6, 6] and len(axes.scatter(a[0], a[1]).get_offsets()) == 4
    axes.figure.savefig(io.BytesIO())


def test_a_repr_fetches_only_what_it_shows():
    huge = lp.broadcast_to(lp.arange(10**5), (10**6, 10**5))
    assert repr(huge).startswith("ndarray([[    0,     1,     2, ..., 99997, 99998, 99999],")
