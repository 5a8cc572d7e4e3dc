"""`ndarray` and NumPy's functions on it, which are written in the kernel language, and `@vectorize` and `@dpjit`."""

# Importing a module registers its functions, which an array's methods then look up.
from . import (  # noqa: F401
    contractions,
    copying,
    creation,
    dispatch,
    fft,
    histograms,
    indexing,
    linalg,
    nans,
    padding,
    patterns,
    products,
    quantiles,
    reductions,
    searching,
    shapes,
    sorting,
    ufunc_names,
    ufuncs,
    unique,
    updates,
)
from .methods import Methods, Operations

Methods._operations = Operations(
    ufuncs.apply, ufuncs.call, ufuncs.dispatch, dispatch.array_function, indexing.get, indexing.put
)
