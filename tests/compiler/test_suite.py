"""The benchmark's kernels, at small sizes: their results, and the checks that their code keeps."""

import numpy as np
import pytest

import lapilli as lp
import problems
from peers import Lapilli
from support import general_variants

PROBLEMS = list(problems.suite(shrink=128))


def launched(problem):
    peer = Lapilli()
    args = peer.arguments(problem)
    peer.launcher(problem, args)()
    return args[problem.output].asnumpy(), peer.last_kernel


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_results_are_numpys_in_both_variants(compiled, problem):
    assert problem.is_right(launched(problem)[0])
    with general_variants():
        assert problem.is_right(launched(problem)[0])


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_affine_kernels_have_no_checks_or_polls_left(problem):
    ir = launched(problem)[1].llvm_ir()
    # Both reporting a fault and polling start by loading from the status block.
    assert ("@lapilli.atomic.load.status" not in ir) == problem.is_affine


def test_neighbours_are_merged_into_wide_accesses_and_register_tiles():
    saxpy, product = (launched(next(problems.suite(128, name)))[1] for name in ("saxpy", "naive product"))
    assert saxpy._last_run.tile == [4, 1, 1] and "store <4 x float>" in saxpy.llvm_ir()
    assert product._last_run.tile == [4, 4, 1] and "load <4 x float>" in product.llvm_ir()


def test_a_chain_of_dependent_launches(compiled):
    @lp.kernel
    def step(item, source, target):
        i = item.get_id(0)
        target[i] = source[i - 1] * 3 + source[-1 - i] + 1

    a, b, expected = lp.arange(10_000, dtype=np.uint32), lp.empty(10_000, np.uint32), np.arange(10_000, dtype=np.uint32)
    for _ in range(1000):
        lp.call_kernel(step, lp.Range(a.size), a, b)
        a, b, expected = b, a, np.roll(expected, 1) * 3 + expected[::-1] + 1
    np.testing.assert_array_equal(a.asnumpy(), expected)
