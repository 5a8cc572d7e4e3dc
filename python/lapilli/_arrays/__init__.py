"""`ndarray` and NumPy's functions on it, which are written in the kernel language, and `@vectorize` and `@dpjit`."""

# Importing a module registers its functions, which an array's methods then look up.
from . import copying, creation, dispatch, indexing, products, reductions, shapes, ufunc_names, ufuncs  # noqa: F401
from .methods import Methods, Operations

Methods._operations = Operations(
    ufuncs.apply, ufuncs.call, ufuncs.dispatch, dispatch.array_function, indexing.get, indexing.put
)
