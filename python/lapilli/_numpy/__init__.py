"""NumPy's functions on device arrays, written in the kernel language."""
