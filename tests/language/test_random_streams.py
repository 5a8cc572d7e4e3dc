"""Random numbers in kernels."""

from statistics import NormalDist

import numpy as np
import pytest

import lapilli as lp


def roll(rng):
    return rng.integers(-3, 4)


@lp.kernel
def draw(seed, out):
    i = lp.global_id(0)
    rng = lp.random.stream(seed, i)
    for k in range(out.shape[2]):
        out[0, i, k], out[1, i, k], out[2, i, k], out[3, i, k] = (
            rng.random(),
            rng.uniform(2, 5),
            rng.normal(),
            roll(rng),
        )
        out[4, i, k], out[5, i, k] = rng.random(np.float64), rng.normal(1, 0.3, np.float64)


def drawn(seed, items, draws, device=None):
    draw.forall(items, device)(seed, out := np.zeros((6, items, draws)))
    return out


def test_every_device_gives_the_same_bits(compiled):
    assert drawn(7, 20, 3).tobytes() == drawn(7, 20, 3, "sim").tobytes()


def test_the_distributions(compiled):
    out = drawn(-1, 500, 100)
    laws = {0: float, 1: lambda x: (x - 2) / 3, 2: NormalDist().cdf, 4: float, 5: NormalDist(1, 0.3).cdf}
    for row, cdf in laws.items():
        # The test of Kolmogorov and Smirnov, at the level 0.001.
        shares = np.sort(list(map(cdf, out[row].ravel())))
        assert abs(shares - np.linspace(0, 1, shares.size)).max() < 1.95 / shares.size**0.5
    values, counts = np.unique(out[3], return_counts=True)
    # Chi-squared with 6 degrees of freedom, at the same level.
    assert values.tolist() == list(range(-3, 4)) and ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 22.46
    neighbours = [out[0, 1:, 1:], out[0, :-1, 1:], out[0, 1:, :-1], out[1, 1:, 1:], drawn(0, 500, 100)[0, 1:, 1:]]
    assert abs(np.corrcoef([own.ravel() for own in neighbours]) - np.eye(5)).max() < 0.02


def test_a_stream_starts_with_philoxs_known_answer(device):
    @lp.kernel
    def first(out):
        out[0] = lp.random.stream(0, 0).random(np.float64)

    first.forall(1)(out := np.zeros(1))
    assert out[0] == (0xE169C58D_6627E8D5 >> 11) / 2**53


def test_an_empty_range_is_an_error(device):
    with pytest.raises(ValueError, match="no integers from 5 up to 5"):
        lp.kernel(lambda n: print(lp.random.stream(1).integers(n, 5))).forall(1)(5)
        lp.synchronize()
