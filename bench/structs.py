"""Times kernels that are written with structs and small vectors over their twins in scalars, and an edit to the path tracer."""

import json
import math
import random
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from run import elapsed, in_turns, per_launch, warm_up  # This comes first, since it switches the caches off.

# isort: split
import numpy as np

import lapilli as lp
import suite
from peers import Lapilli
from suite.problem import f32, uniform

PATH_TRACER = Path(__file__).parents[1] / "notebooks/path_tracer.ipynb"


class Vec(NamedTuple):
    x: Any
    y: Any
    z: Any

    def __truediv__(self, divisor: Any) -> "Vec":
        return Vec(self.x / divisor, self.y / divisor, self.z / divisor)

    def __matmul__(self, other: "Vec") -> Any:
        return self.x * other.x + self.y * other.y + self.z * other.z


@dataclass
class Hit:
    distance: Any
    index: int = -1

    def offer(self, distance: Any, index: int) -> None:
        if 0 < distance < self.distance:
            self.distance, self.index = distance, index


@lp.kernel
def trace(spheres, image):
    column, row = lp.global_id(0), lp.global_id(1)
    h, w = image.shape
    if row < h and column < w:
        ray = Vec(f32(2 * column - w) / w, f32(2 * row - h) / w, 1)
        ray, hit = ray / math.sqrt(ray @ ray), Hit(f32(1e9))
        for k in range(spheres.shape[0]):
            x, y, z, radius = spheres[k]
            centre = Vec(x, y, z)
            along = centre @ ray
            gap = along * along - centre @ centre + radius * radius
            if gap > 0:
                hit.offer(along - math.sqrt(gap), k)
        k = hit.index
        image[row, column] = 0 if k < 0 else max(0.1, (spheres[k, 1] - hit.distance * ray.y) / spheres[k, 3])


@dataclass
class Bodies:
    position: Any
    velocity: Any
    dt: Any

    @lp.kernel
    def spin(self):
        i = lp.global_id(0)
        p = self.position[i] + self.dt * np.cross(self.velocity[i], self.position[i])
        self.position[i] = p / np.linalg.norm(p)


@lp.kernel
def spin(position, velocity, dt):
    i = lp.global_id(0)
    (x, y, z), (u, v, w) = position[i], velocity[i]
    x, y, z = x + dt * (v * z - w * y), y + dt * (w * x - u * z), z + dt * (u * y - v * x)
    length = math.sqrt(x * x + y * y + z * z)
    position[i, 0], position[i, 1], position[i, 2] = x / length, y / length, z / length


@lp.kernel
def transform_rows(matrices, points, out):
    i = lp.global_id(0)
    p = matrices[i] @ points[i]
    out[i] = p


@lp.kernel
def transform(matrices, points, out):
    i = lp.global_id(0)
    x, y, z, w = points[i]
    m = matrices[i]
    a = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3] * w
    b = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3] * w
    c = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3] * w
    d = m[3, 0] * x + m[3, 1] * y + m[3, 2] * z + m[3, 3] * w
    out[i, 0], out[i, 1], out[i, 2], out[i, 3] = a, b, c, d


def twins(shrink: int) -> dict[str, tuple[Any, Any]]:
    """For each problem and each way of writing it: a launch, and the array that it writes."""
    problem, n = suite.problem("ray tracing", shrink), 4_000_000 // shrink**2

    def rays(kernel: lp.Kernel) -> Any:
        spheres, image = map(lp.array, problem.args)
        return lambda: kernel.forall(problem.extent)(spheres, image), image

    def products(kernel: lp.Kernel) -> Any:
        arrays = lp.array(uniform(n, 4, 4)), lp.array(uniform(n, 4)), lp.empty((n, 4), f32)
        return lambda: kernel.forall(n)(*arrays), arrays[2]

    a, b = (Bodies(lp.array(uniform(n, 3)), lp.array(uniform(n, 3, seed=1)), f32(0.01)) for _ in range(2))
    return {
        "ray tracing, with a named tuple and a dataclass": (rays(trace), rays(problem.kernel)),
        "spinning points, as a method on rows": (
            (lambda: a.spin.forall(n)(), a.position),
            (lambda: spin.forall(n)(b.position, b.velocity, b.dt), b.position),
        ),
        "4 by 4 transforms, with `@`": (products(transform_rows), products(transform)),
    }


def ratio(pair: tuple[Any, Any]) -> tuple[float, float]:
    for launch, _ in pair:
        launch()
    np.testing.assert_allclose(*(answer.asnumpy() for _, answer in pair), rtol=1e-2, atol=1e-3)
    runs = {Lapilli(name): launch for name, (launch, _) in zip(("structs", "scalars"), pair, strict=True)}
    counts = {peer: warm_up(peer, launch) for peer, launch in runs.items()}
    times = in_turns(list(runs), lambda peer: per_launch(peer, runs[peer], counts[peer]))
    return times["structs"], times["structs"] / times["scalars"]


def edit_seconds() -> float:
    """The notebook's last cell, with a new colour of the sky each time, up to the picture."""
    *earlier, last = (
        "".join(cell["source"]) for cell in json.loads(PATH_TRACER.read_text())["cells"] if cell["cell_type"] == "code"
    )
    names = {"lp": lp, "np": np, "kernel": lp.kernel, "__name__": __name__}
    exec("\n".join(earlier).replace("import matplotlib.pyplot as plt", ""), names)

    def edit() -> None:
        exec(last.partition("plt.")[0].replace("0.85", str(random.uniform(0.8, 0.9))), names)
        lp.synchronize()

    return statistics.median([elapsed(edit) for _ in range(6)][1:])


if __name__ == "__main__":
    print(f"{lp.get_device().name}\n\n| Kernel, ms | With structs | over scalars |\n|---|---|---|")
    for name, pair in twins(1 if "GPU" in lp.get_device().kind else 4).items():
        seconds, share = ratio(pair)
        print(f"| {name} | {1e3 * seconds:.3g} | {share:.2f} |", flush=True)
    print(f"\nAn edit to the path tracer reaches its result in {edit_seconds():.3f} s.")
