"""`@guvectorize`: a function of small arrays, applied over the leading axes of larger ones."""

import math
import re
import types
from typing import Any

import numpy as np

from .._jit.decorators import accept
from .._jit.devices import DeviceLike
from .._jit.launch import device_for
from .._jit.memory import host_array
from .._jit.order import Shape
from .._language.declarations import parse
from .._language.functions import DeviceFunction, Kernel
from .._language.signatures import ArrayType, ScalarType, Signature
from .._native import Range, call_kernel
from .array import ndarray
from .creation import asarray, empty
from .dispatch import imported
from .shapes import broadcast_to
from .vectorize import first_taking, ufunc_options

Core = tuple[str, ...]
"""The names of the trailing axes that the function sees of one operand."""

_CORES = r"\((?:\w+(?:,\w+)*,?)?\)(?:,\((?:\w+(?:,\w+)*,?)?\))*"


def _parsed_layout(layout: str) -> tuple[list[Core], list[Core]]:
    match = re.fullmatch(f"({_CORES})->({_CORES})", "".join(layout.split()))
    if match is None:
        raise ValueError(f'a layout reads like "(m,n),(n)->(m)", not {layout!r}')
    inputs, outputs = (
        [tuple(re.findall(r"\w+", core)) for core in re.findall(r"\(.*?\)", side)] for side in match.groups()
    )
    return inputs, outputs


def _kernel_over(function: DeviceFunction) -> Kernel:
    def gufunc(item: Any, loop_shape: Shape, *operands: Any) -> None:
        rest = item.get_id(0)
        position: Any = ()
        for extent in loop_shape[:0:-1]:
            position, rest = (rest % extent, *position), rest // extent
        args: Any = ()
        for operand in operands:
            args = (*args, operand[(rest, *position)])
        function(*args)

    gufunc.__name__ = gufunc.__qualname__ = function.__name__
    return Kernel(gufunc, {}, [])  # type: ignore[arg-type]


def _dtype(kind: Any) -> np.dtype[Any]:
    return np.dtype(kind.kind if isinstance(kind, ScalarType) else kind.dtype)


class GUVectorized(DeviceFunction):
    """Loops over arrays on the host, with a work-item for each call of the function. In a kernel, it is the function."""

    __slots__ = ("_inputs", "_outputs", "_signatures", "layout", "spelled_signatures")
    __module__ = "lapilli"

    def __init__(self, function: types.FunctionType, options: dict[str, Any], signatures: Any, layout: str) -> None:
        super().__init__(function, options, [])
        self.layout, declarations = layout, parse(signatures)
        self._inputs, self._outputs = _parsed_layout(layout)
        self._signatures = [declared.signature for declared in declarations]
        self.spelled_signatures = list(map(str, declarations))
        cores, count = self._inputs + self._outputs, function.__code__.co_argcount
        if count != len(cores):
            raise TypeError(f"`{self.__name__}` takes {count} arguments, but the layout {layout!r} has {len(cores)}")
        for declared in declarations:
            if declared.result is not None or not self._suits_layout(declared.signature):
                raise TypeError(
                    f"the signature {declared} does not suit the layout {layout!r}. The result is `void`, and an "
                    "output with no axes is an array of one element."
                )

    @property
    def nin(self) -> int:
        return len(self._inputs)

    @property
    def nout(self) -> int:
        return len(self._outputs)

    def _suits_layout(self, signature: Signature) -> bool:
        cores = self._inputs + self._outputs
        return len(signature) == len(cores) and all(
            kind.ndim == max(len(core), 1)
            if isinstance(kind, ArrayType)
            else isinstance(kind, ScalarType) and not core and index < self.nin
            for index, (kind, core) in enumerate(zip(signature, cores, strict=True))
        )

    def _signature_for(self, inputs: list[Any], outputs: list[Any]) -> Signature:
        if self._signatures:
            choices = [tuple(map(_dtype, signature[: self.nin])) for signature in self._signatures]
            return self._signatures[first_taking(self, choices, inputs)]
        if not outputs:
            raise TypeError(
                f"`{self.__name__}` has no signatures to give its outputs' types, so outputs must be passed"
            )
        # A Python number takes its type from the arrays beside it.
        strong = [operand.dtype for operand in inputs if hasattr(operand, "dtype")]
        dtypes = [own.dtype if hasattr(own, "dtype") else np.result_type(own, *strong) for own in inputs]
        return (
            *(
                ArrayType(len(core), dtype) if core else ScalarType(dtype.type)
                for core, dtype in zip(self._inputs, dtypes, strict=True)
            ),
            *(ArrayType(max(len(core), 1), own.dtype) for core, own in zip(self._outputs, outputs, strict=True)),
        )

    def _shapes(self, operands: list[Any]) -> tuple[Shape, list[Shape]]:
        """The shape of the loop, and that of each input's and output's core. Only the inputs need be among `operands`."""
        cores, sizes, loops = self._inputs + self._outputs, dict[str, int](), []
        for index, (operand, core) in enumerate(zip(operands, cores, strict=False)):
            shape = np.shape(operand)
            if len(shape) < len(core):
                raise ValueError(
                    f"argument {index} of `{self.__name__}` needs at least {len(core)} dimensions, not {len(shape)}"
                )
            loops.append(shape[: len(shape) - len(core)])
            for name, extent in zip(core, shape[len(loops[-1]) :], strict=True):
                if (size := sizes.setdefault(name, int(name) if name.isdecimal() else extent)) != extent:
                    raise ValueError(
                        f"dimension {name} of `{self.__name__}` is {size}, but {extent} in argument {index}"
                    )
        sizes |= {name: int(name) for core in cores for name in core if name.isdecimal()}
        if unknown := [name for core in cores for name in core if name not in sizes]:
            raise ValueError(f"no input of `{self.__name__}` has dimension {unknown[0]}, so outputs must be passed")
        loop = np.broadcast_shapes(*loops)
        for index, own in enumerate(loops[self.nin :]):
            if own != loop:
                raise ValueError(f"output {index} has shape {operands[self.nin + index].shape}, but the loop is {loop}")
        return loop, [tuple(sizes[name] for name in core) for core in cores]

    def __call__(self, *args: Any, out: Any = None, device: DeviceLike = None) -> Any:
        """Outputs may follow the inputs. New ones are device arrays, or if no argument is one, NumPy's."""
        args += () if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        if len(args) not in (self.nin, self.nin + self.nout):
            raise TypeError(
                f"`{self.__name__}` takes {self.nin} inputs and optionally {self.nout} outputs, not {len(args)} in all"
            )
        inputs = [_operand(arg) for arg in args[: self.nin]]
        given = list(args[self.nin :])
        if not all(isinstance(own, ndarray | np.ndarray) for own in given):
            raise TypeError(f"the outputs of `{self.__name__}` must be device arrays or NumPy's")
        place = device_for((*inputs, *given), self.options.get("device") if device is None else device)
        signature = self._signature_for(inputs, given)
        loop, cores = self._shapes(inputs + given)
        dtypes = list(map(_dtype, signature))
        for own, dtype in zip(given, dtypes[self.nin :], strict=False):
            if own.dtype != dtype:
                raise TypeError(f"`{self.__name__}` gives {dtype} for these inputs, so an output cannot be {own.dtype}")
        outputs = [asarray(own, device=place) for own in given] or [
            empty(loop + core, dtype, device=place)
            for core, dtype in zip(cores[self.nin :], dtypes[self.nin :], strict=True)
        ]
        arrays = [
            broadcast_to(_apart(asarray(own, dtype, device=place), outputs), loop + core)
            for own, dtype, core in zip(inputs, dtypes, cores, strict=False)
        ]
        self._launch(loop, arrays + outputs, signature)
        for own, output in zip(given, outputs, strict=False):
            if own is not output:
                own[...] = output.asnumpy()
        stays = any(isinstance(own, ndarray) for own in inputs)
        results = given or [output._as_result() if stays else output.asnumpy()[()] for output in outputs]
        return results[0] if self.nout == 1 else tuple(results)

    def _launch(self, loop: Shape, arrays: list[ndarray], signature: Signature) -> None:
        # A loop with no axes gets one, and so does a core with none that the function takes as an array.
        operands = [
            array[(*(() if loop else (None,)), ..., *(None,) * (getattr(kind, "ndim", 0) + len(loop) - array.ndim))]
            for array, kind in zip(arrays, signature, strict=True)
        ]
        if _kernel_over not in self.derived:
            self.derived[_kernel_over] = _kernel_over(DeviceFunction(self.py_func, self.options, []))
        call_kernel(self.derived[_kernel_over], Range(math.prod(loop)), loop or (1,), *operands)

    def __repr__(self) -> str:
        return f"<guvectorized {self.__name__} {self.layout}>"


def _operand(value: Any) -> Any:
    """A device array, a NumPy array, or a Python number, whose type is still open."""
    value = imported(value)
    return value if isinstance(value, ndarray) or type(value) in (int, float, complex) else host_array(value)


def _apart(array: ndarray, outputs: list[ndarray]) -> Any:
    """As in NumPy, an input is read as it was before the call, even if it is also an output."""
    return array.copy() if any(array._memory is output._memory for output in outputs) else array


def guvectorize(*signatures_and_layout: Any, **options: Any) -> Any:
    """Makes a generalised ufunc of a function that reads small arrays and writes to others.

    It takes a list of signatures, which may be left out, and then a layout such as `"(m,n),(n)->(m)"`. The options are those
    of `vectorize`.
    """
    if len(signatures_and_layout) not in (1, 2) or not isinstance(layout := signatures_and_layout[-1], str):
        raise TypeError('write `@guvectorize(["void(float32[:], float32[:])"], "(n)->(n)")`, or give only the layout')
    signatures = signatures_and_layout[0] if len(signatures_and_layout) == 2 else None
    options = ufunc_options(options)
    return lambda function: GUVectorized(accept(function), options, signatures, layout)
