"""Generates valid kernels from seeds, and compares compiled code with the simulator.

From `tests/`: `python -m generated FIRST_SEED COUNT`. Negative seeds give programs over tiles, from `tiles.py`.

`programs.py` writes a program from the rules in `grammar/`, and `launches.py` chooses its launches. `compare.py` runs
them, inside the process that `worker.py` keeps. `shrink.py` reduces a failure, and `campaign.py` drives all of these.
"""
