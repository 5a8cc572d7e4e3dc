"""What CUDA kernels call, written in the kernel language on top of our own operations.

These modules count as the compiler's library, so a refusal or a fault in one points at the line that called it. Unlike
the math library, they also run in the simulator.
"""
