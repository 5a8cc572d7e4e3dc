"""Times kernels over tiles beside cuBLAS, FlashAttention and Triton, and prints the tables of `docs/performance.md`.

With no NVIDIA GPU, it only checks and times Lapilli, on small arrays.
"""

import functools
import inspect
import itertools
import math
import os
import runpy
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from run import ROUNDS, cache_folder, elapsed  # This comes first, since it switches the caches off.

# isort: split
import numpy as np
import torch

import lapilli as lp
from lapilli import tiles

IS_FULL = lp.get_device().is_gpu and torch.cuda.is_available()
SIDE, HEADS = (4096, 32) if IS_FULL else (128, 2)
RANDOM = np.random.default_rng(0)
FLOAT32_EPSILON = 2.0**-23
os.environ["TRITON_CACHE_DIR"] = cache_folder.name
if IS_FULL:
    import tiles_in_triton

Call = Callable[[], object]
_edits = itertools.count(2)


@lp.kernel
def product(a, b, c):
    i, j = lp.group_id(1) * 128, lp.group_id(0) * 128
    total = tiles.zeros((128, 128), np.float32)
    for k in range(0, a.shape[1], 32):
        total += tiles.load(a, (i, k), (128, 32)) @ tiles.load(b, (k, j), (32, 128))
    tiles.store(c, (i, j), total)


def attention(q, k, v, out, rows: lp.Constant[int], keys: lp.Constant[int], width: lp.Constant[int]):
    head, first = lp.group_id(1), lp.group_id(0) * rows
    query, scale = tiles.load(q, (head, first, 0), (rows, width)), math.log2(math.e) / math.sqrt(width)
    top, weight = tiles.full((rows, 1), -np.inf, np.float32), tiles.zeros((rows, 1), np.float32)
    total = tiles.zeros((rows, width), np.float32)
    for start in range(0, k.shape[1], keys):
        key, value = tiles.load(k, (head, start, 0), (keys, width)), tiles.load(v, (head, start, 0), (keys, width))
        scores = (query @ key.T) * scale
        if start + keys > k.shape[1]:
            scores = np.where(start + tiles.arange(keys) < k.shape[1], scores, -np.inf)
        new_top = np.maximum(top, scores.max(1, keepdims=True))
        shares, shrink = np.exp2(scores - new_top), np.exp2(top - new_top)
        top, weight = new_top, weight * shrink + shares.sum(1, keepdims=True)
        total = total * shrink + shares.astype(v.dtype) @ value
    tiles.store(out, (head, first, 0), total / weight)


@lp.kernel
def softmax(x, out, width: lp.Constant[int]):
    row = tiles.load(x, (lp.group_id(0), 0), width, fill=-np.inf)
    shares = np.exp(row - row.max())
    tiles.store(out, (lp.group_id(0), 0), shares * (1 / shares.sum()))


@lp.kernel
def layer_norm(x, gain, bias, out, width: lp.Constant[int]):
    row = tiles.load(x, (lp.group_id(0), 0), width)
    centred = row - row.mean()
    scale = 1 / np.sqrt((centred * centred).mean() + 1e-5)
    tiles.store(out, (lp.group_id(0), 0), centred * scale * tiles.load(gain, 0, width) + tiles.load(bias, 0, width))


@functools.cache
def noise() -> Any:
    return RANDOM.standard_normal(4 * SIDE**2 + 2**17, np.float32)


def operands(dtype: Any, *shapes: tuple[int, ...]) -> tuple[list[Any], list[Any]]:
    """The same random arrays, as Lapilli's and as PyTorch's."""
    host = [noise()[1024 * at :][: math.prod(shape)].reshape(shape) for at, shape in enumerate(shapes)]
    tensors = [torch.from_numpy(own).cuda().to(getattr(torch, np.dtype(dtype).name)) for own in host if IS_FULL]
    return [lp.array(own).astype(dtype) for own in host], tensors


def wide(array: Any) -> Any:
    return array.asnumpy().astype(np.float64)


def times(ours: Call, *peers: Call) -> list[float]:
    """The median seconds of each call, over rounds in which they take turns."""

    def seconds(call: Call, count: int) -> float:
        wait = lp.synchronize if call is ours else torch.cuda.synchronize
        return elapsed(lambda: ([call() is None for _ in range(count)], wait())) / count

    counts = {call: math.ceil(0.02 / min(seconds(call, 2), seconds(call, 2))) for call in (ours, *peers * IS_FULL)}
    rounds = [[seconds(*each) for each in counts.items()] for _ in range(ROUNDS)]
    return [*map(statistics.median, zip(*rounds, strict=True)), *[math.nan] * len(peers)][: 1 + len(peers)]


def product_rates(dtype: Any, n: int, kernel: lp.Kernel = product) -> list[float]:
    """In TFLOP/s: ours, cuBLAS's and Triton's."""
    (a, b), tensors = operands(dtype, (n, n), (n, n))
    c, groups, theirs = lp.empty((n, n), np.float32), (-(-n // 128),) * 2, [own.float() for own in tensors[:1]]
    found = times(
        lambda: kernel.tiles(groups)(a, b, c),
        lambda: torch.matmul(*tensors),
        lambda: tiles_in_triton.product[groups](*tensors, *theirs, n),
    )
    left, right = wide(a[::-131]), wide(b[:, ::-7])
    assert (abs(wide(c[::-131, ::-7]) - left @ right) <= n * FLOAT32_EPSILON * (abs(left) @ abs(right))).all()
    return [2e-12 * n**3 / own for own in found]


def attention_rates(dtype: Any, fastmath: bool, rows: int = 128, keys: int = 64) -> list[float]:
    """In TFLOP/s: ours and FlashAttention's."""
    (q, k, v), tensors = operands(dtype, *[(HEADS, SIDE, 128)] * 3)
    out, launch = lp.empty_like(q), lp.kernel(fastmath=fastmath)(attention).tiles((SIDE // rows, HEADS))
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
        found = times(
            lambda: launch(q, k, v, out, rows, keys, 128),
            lambda: torch.nn.functional.scaled_dot_product_attention(*(own[None] for own in tensors)),
        )
    shares = np.exp(wide(q[-1, ::-37]) @ wide(k[-1]).T / math.sqrt(128))
    shares /= shares.sum(1, keepdims=True)
    bound = 2 * float(lp.finfo(dtype).eps) * (shares @ abs(wide(v[-1])))
    assert (abs(wide(out[-1, ::-37]) - shares @ wide(v[-1])) <= bound).all()
    return [4e-12 * HEADS * SIDE**2 * 128 / own for own in found]


def row_times(kernel: lp.Kernel, rows: int, n: int) -> list[float]:
    """Ours, and Triton's with the best of three group sizes."""
    arrays, tensors = operands(np.float32, (rows, n), *[(n,)] * (2 * (kernel.__name__ == "layer_norm")), (rows, n))

    def in_triton(warps: int) -> object:
        launch = getattr(tiles_in_triton, kernel.__name__)[rows,]
        return launch(*tensors, n, 1 << (n - 1).bit_length(), num_warps=warps)

    peers = (functools.partial(in_triton, warps) for warps in (4, 8, 16))
    own, *others = times(lambda: kernel.tiles(rows)(*arrays, n), *peers)
    x, *weights = wide(arrays[0][::-97]), *map(wide, arrays[1:-1])
    if weights:
        expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * weights[0] + weights[1]
    else:
        expected = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    np.testing.assert_allclose(wide(arrays[-1][::-97]), expected, 1e-5, 1e-6 * abs(expected).max())
    return [own, min(others)]


def edit_time(source: str, edited: str, launch: Callable[[Any], object], wait: Call) -> float:
    """The median time from a new source to its result. Each edit scales the argument `edited` by a new number."""

    def once() -> float:
        path = Path(cache_folder.name, f"edit_{(factor := next(_edits))}.py")
        path.write_text(source.replace(f", {edited}", f", {factor} * {edited}"))
        return elapsed(lambda: (launch(runpy.run_path(str(path))), wait()))

    return statistics.median([once() for _ in range(4)][1:])


def edit_times(kernel: lp.Kernel, edited: str, dtypes: list[Any], groups: tuple[int, ...], *sizes: int) -> list[float]:
    """`sizes` are Triton's further arguments. Ours are all but the first."""
    name, imports = kernel.__name__, "import numpy as np\nimport lapilli as lp\nfrom lapilli import tiles\n"
    arrays, tensors = zip(*(operands(dtype, (SIDE, SIDE)) for dtype in dtypes), strict=True)
    args, source = [*itertools.chain(*arrays), *sizes[1:]], imports + inspect.getsource(kernel.py_func)
    own = edit_time(source, edited, lambda names: names[name].tiles(groups)(*args), lp.synchronize)
    if not IS_FULL:
        return [own, math.nan]
    args = [*itertools.chain(*tensors), *sizes]
    source = "import triton\nimport triton.language as tl\n" + inspect.getsource(getattr(tiles_in_triton, name).fn)
    return [own, edit_time(source, edited, lambda names: names[name][groups](*args), torch.cuda.synchronize)]


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def main() -> None:
    print(lp.get_device().name)
    heading("Product", "Lapilli, TFLOP/s", "of cuBLAS's rate", "of Triton's rate")
    for n, dtype in itertools.product((SIDE, SIDE - 1), (np.float16, lp.bfloat16)):
        own, library, triton = product_rates(dtype, n)
        print(f"| {dtype.__name__}, {n} square | {own:.3g} | {own / library:.2f} | {own / triton:.2f} |", flush=True)
    heading(f"Attention, {HEADS} heads of {SIDE} by 128", "Lapilli, TFLOP/s", "of FlashAttention's rate")
    for dtype, fastmath in ((np.float16, False), (np.float16, True), (lp.bfloat16, True)):
        own, flash = attention_rates(dtype, fastmath)
        print(f"| {dtype.__name__}{', `fastmath=True`' * fastmath} | {own:.3g} | {own / flash:.2f} |", flush=True)
    heading("float32 rows", "Lapilli, µs", "over Triton")
    for kernel, (rows, n) in itertools.product((softmax, layer_norm), ((SIDE, SIDE), (8 * SIDE, SIDE // 4 - 23))):
        own, triton = row_times(kernel, rows, n)
        print(
            f"| {kernel.__name__.replace('_', ' ')}, {rows} of {n} | {1e6 * own:.3g} | {own / triton:.2f} |", flush=True
        )
    heading("Edit to result", "Lapilli, ms", "over Triton")
    edits = {
        "product": edit_times(product, "total", ["f2", "f2", "f4"], (SIDE // 128,) * 2, SIDE),
        "softmax": edit_times(softmax, "shares", ["f4", "f4"], (SIDE,), SIDE, SIDE),
    }
    for name, (own, triton) in edits.items():
        print(f"| {name} | {1e3 * own:.0f} | {own / triton:.2f} |")


if __name__ == "__main__":
    main()
