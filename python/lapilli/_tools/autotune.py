"""`@autotune`: times several ways of making a launch, and keeps the fastest."""

import functools
import statistics
import types
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from .. import _native
from .._display import Display, Row, table
from .._jit.devices import Device, device_to_use
from .._jit.memory import DeviceArray
from .._jit.streams import Event
from .._language.source.texts import running_shell
from .snapshots import arrays_reached, undone
from .warm_up import until_tuned

Launch = Callable[[], Any]


class Timings(dict[Hashable, float]):
    """The median seconds of each candidate. It shows as a table."""

    def __init__(self, title: str) -> None:
        self.title = title

    @property
    def fastest(self) -> Hashable:
        return min(self, key=self.__getitem__)

    def rows(self) -> list[Row]:
        least = max(min(self.values(), default=0), 1e-9)
        cells = [
            (str(name), f"{seconds * 1e3:.3f} ms", f"{seconds / least:.2f}", "chosen" * (name == self.fastest))
            for name, seconds in sorted(self.items(), key=lambda item: item[1])
        ]
        return [[(self.title, "comment")], *table(("candidate", "time", "ratio", ""), cells, numeric=(1, 2))]

    def __repr__(self) -> str:
        return repr(Display(self.rows()))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return Display(self.rows())._repr_mimebundle_()


def _description(value: Any) -> str:
    """The dtype and shape of an array. For anything else, its type and those of the arrays within it."""
    if hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type):
        return f"{value.dtype}{list(value.shape)}"
    inner = "" if callable(value) else ", ".join(map(_description, arrays_reached([value])))
    return f"{type(value).__name__}({inner})" if inner else type(value).__name__


def _shapes_and_types(*args: Any, **keywords: Any) -> str:
    return ", ".join(
        [*map(_description, args), *(f"{name}={_description(keywords[name])}" for name in sorted(keywords))]
    )


def _seconds(launch: Launch, restore: Callable[[], None], device: Device) -> float:
    """Times one run, which starts from the arrays' first contents."""
    restore()
    _native.synchronize()
    start = Event(device).record()
    launch()
    return start.elapsed_time(Event(device).record()) / 1e3


class Autotuned:
    """Runs the fastest of its candidates. It shows as the tables of all that it has timed."""

    def __init__(self, function: Callable[..., Iterable[Any]], key: Callable[..., Hashable], repeat: int) -> None:
        functools.update_wrapper(self, function)
        self._function, self._key, self._repeat = function, key, repeat
        self._name = getattr(function, "__name__", type(function).__name__)
        self._measured: dict[Hashable, Timings] = {}
        self.timings = Timings(f"{self._name} has not been called")
        """Those of the last call that had to choose."""
        self.choices: dict[Hashable, Hashable] = {}
        """The name of the chosen candidate, for each key, device and set of candidates."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        pairs = list(self._function(*args, **keywords))
        candidates: dict[Hashable, Launch] = dict(pairs)
        if not pairs or len(candidates) != len(pairs):
            raise ValueError(f"`{self._name}` must yield at least one `(name, launch)` pair, each with its own name")
        arrays = (own for own in arrays_reached([*keywords.values(), *args[::-1]]) if isinstance(own, DeviceArray))
        device = next((array.device for array in arrays), None) or device_to_use()
        key = self._key(*args, **keywords)
        case = (key, device, tuple(candidates))
        if self.choices.get(case) not in candidates:
            self.timings = self._measured[case] = self._measure(candidates, (args, keywords), key, device)
            self.choices[case] = self.timings.fastest
            if running_shell():
                from IPython.display import display

                display(self.timings)
        return candidates[self.choices[case]]()

    def _measure(self, candidates: dict[Hashable, Launch], arguments: Any, key: Hashable, device: Device) -> Timings:
        timings = Timings(f"{self._name} for {key} on {device.name}")
        with undone([arguments, *candidates.values()]) as restore:
            for name, launch in candidates.items():
                run, activity = functools.partial(_seconds, launch, restore, device), _native.tuning_activity()
                # The first run compiles.
                run()
                until_tuned(run, activity)
                timings[name] = statistics.median(run() for _ in range(self._repeat))
        return timings

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _display(self) -> Display:
        rows = [row for timings in self._measured.values() for row in timings.rows()]
        return Display(rows or [[(f"<autotuned {self._name}, not called yet>", "")]])

    def __repr__(self) -> str:
        return repr(self._display())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return self._display()._repr_mimebundle_()


def autotune(function: Any = None, *, key: Callable[..., Hashable] | None = None, repeat: int = 3) -> Any:
    """Makes a generator of `(name, launch)` pairs into a function that runs the fastest launch.

    The first call for each `key` and device times every candidate `repeat` times, and leaves the arrays as one run would.
    `key` takes the call's arguments. By default, it gives the shapes and dtypes of the arrays.
    """
    if type(repeat) is not int or repeat < 1:
        raise ValueError(f"`repeat` is an integer of at least 1, not {repeat!r}")
    if function is None:
        return functools.partial(autotune, key=key, repeat=repeat)
    return Autotuned(function, key or _shapes_and_types, repeat)
