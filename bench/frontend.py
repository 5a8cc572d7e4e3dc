"""Times the Jupyter kernel beside ipykernel, and prints the table of `docs/performance.md`."""

import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from jupyter_client.manager import KernelManager

ROUNDS = 7
UNITS = {
    "Start to the first result, ms": 1e-3,
    "An empty cell, ms": 1e-3,
    "100,000 prints, ms": 1e-3,
    "Idle memory, MiB": 2**20,
}


def timed(client: Any, code: str) -> float:
    """From the request to the end of its output."""
    start, request = time.perf_counter(), client.execute(code)
    while True:
        message = client.get_iopub_msg(timeout=60)
        if message["parent_header"].get("msg_id") == request and message["content"].get("execution_state") == "idle":
            client.get_shell_msg(timeout=60)
            return time.perf_counter() - start


def session(name: str, **environment: str) -> list[float]:
    start, manager = time.perf_counter(), KernelManager(kernel_name=name)
    manager.start_kernel(env=os.environ | environment)
    client = manager.client()
    client.start_channels()
    # Unlike `wait_for_ready`, this ends with no pause of its own, which would be the same for both kernels.
    client.kernel_info(reply=True, timeout=60)
    timed(client, "1 + 1")
    started = time.perf_counter() - start
    pages = int(Path(f"/proc/{manager.provisioner.pid}/statm").read_text().split()[1])
    empty = statistics.median(timed(client, "") for _ in range(200))
    printing = timed(client, "for n in range(100_000): print(n)")
    client.stop_channels()
    manager.shutdown_kernel(now=True)
    return [started, empty, printing, pages * os.sysconf("SC_PAGE_SIZE")]


def main() -> None:
    def ours() -> list[float]:
        # A session opens its device at once, in the background. Memory is compared without one.
        return [*session("lapilli")[:3], session("lapilli", LAPILLI_DEVICE="sim")[3]]

    rounds = [(ours(), session("python3")) for _ in range(ROUNDS)]
    print("| | Lapilli | over ipykernel |\n|---|---|---|")
    for index, (name, unit) in enumerate(UNITS.items()):
        own, other = (statistics.median(pair[side][index] for pair in rounds) for side in (0, 1))
        print(f"| {name} | {own / unit:.3g} | {own / other:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["IPYTHONDIR"]:
        main()
