"""Fusion across statements, reductions and slices.

A *block* is a run of statements, or one expression, that only computes on arrays and numbers. It is traced once for each
combination of shapes, strides and dtypes, and later calls replay its launches. No lazy value outlives its block, and only
a block's last statement writes to an array, so nothing can change an operand between a definition and its use.

    syntax      finds the blocks of a function, and the variables that are read after each
    tracing     interprets a block, with `operations` building its `graph`
    grouping    divides the graph into kernels, each a `program`
    schedule    decides which work-items share a row
    generation  writes a kernel in the kernel language
    plan        holds the allocations, views and launches
    block       finds the plan for a call

Tracing has no effects. A statement that cannot be traced runs as it was written, and the next starts a block again.
"""
