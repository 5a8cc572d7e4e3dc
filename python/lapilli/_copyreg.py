"""Tells `pickle` and `copy` how to make the launch types of the extension again."""

import copyreg

from ._native import LocalAccessor, NdRange, Range

copyreg.pickle(Range, lambda value: (Range, tuple(value)))
copyreg.pickle(NdRange, lambda value: (NdRange, (value.global_range, value.local_range)))
copyreg.pickle(LocalAccessor, lambda value: (LocalAccessor, (value.shape, value.dtype)))
