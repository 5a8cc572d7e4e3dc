"""Streams, events and pinned arrays."""

import numpy as np
import pytest

import lapilli as lp


@lp.kernel
def double(a):
    a[lp.global_id(0)] *= 2


def another():
    return lp.get_device("sim" if lp.get_device().index is not None else "cpu")


def test_copies_and_launches_on_two_streams_keep_their_order(device):
    first, second = lp.stream(), lp.stream()
    host, out = np.arange(8, dtype=np.float32), lp.pinned_array(8, np.float32)
    with first.auto_synchronize() as entered:
        a = lp.to_device(host, stream=entered)
        double[2, 4, first](a)
        double.forall(8, stream=second)(a)
        assert a.copy_to_host(out, stream=first) is out
    assert first.query()
    assert out.tolist() == (4 * host).tolist()
    assert a.copy_to_device(host, stream=second) is a
    assert a.tolist() == host.tolist()


def test_a_kernel_writes_to_a_pinned_array(device):
    pinned = lp.pinned_array((2, 3), np.int32)
    assert type(pinned) is np.ndarray
    pinned[...] = 3
    double[1, 6, lp.stream()](pinned.reshape(-1))
    assert pinned.tolist() == [[6] * 3] * 2


def test_a_stream_raises_its_fault(device):
    stream = lp.stream()
    with pytest.raises(IndexError), stream.auto_synchronize():
        double[1, 8, stream](lp.ones(4, np.int32))


def test_a_stream_or_an_event_belongs_to_one_device(device):
    foreign, a = lp.stream(another()), lp.ones(4, np.int32)
    assert lp.to_device([1], stream=foreign).device == foreign.device
    for use in (a.copy_to_host, lp.event().record, lambda stream: a.copy_to_device(0, stream)):
        with pytest.raises(ValueError, match="this stream belongs to"):
            use(stream=foreign)
    with pytest.raises(ValueError, match="this stream belongs to"):
        double.forall(4, device, stream=foreign)
    with pytest.raises(ValueError, match="on both"):
        double[1, 4, foreign](a)
    with pytest.raises(ValueError, match="different devices"):
        lp.event().record().elapsed_time(lp.event(foreign).record())


def test_the_times_between_events_add_up(device):
    a, events = lp.ones(256, np.int32), [lp.event() for _ in range(3)]
    for event in events:
        double.forall(256)(a)
        event.record()
    start, middle, end = events
    whole = lp.event_elapsed_time(start, end)
    assert whole > 0
    assert whole == pytest.approx(start.elapsed_time(middle) + middle.elapsed_time(end))
    assert end.elapsed_time(start) == pytest.approx(-whole)
    assert end.query()
    assert start.elapsed_time(start.record()) == 0


def test_an_event_that_was_not_recorded_has_no_time(device):
    with pytest.raises(RuntimeError, match="not recorded"):
        lp.event().elapsed_time(lp.event().record())


def test_the_events_of_asynchronous_launches_time_them(device):
    a = lp.ones(4, np.int32)

    @lp.kernel
    def bump(item, a):
        a[item.get_id(0)] += 1

    _, first = lp.call_kernel_async(bump, lp.Range(4), [], a)
    _, second = lp.call_kernel_async(bump, lp.Range(4), [first, lp.event(another()).record()], a)
    assert first.elapsed_time(second) > 0
    assert a.tolist() == [3] * 4


def test_a_device_can_be_given_by_position(device):
    other = another()
    assert lp.device_array(3, np.int32, other).device == other
    assert lp.device_array_like(np.ones(3), other).device == other
    lp.synchronize(other)
    with pytest.raises(lp.DeviceError):
        lp.synchronize("no such device")
