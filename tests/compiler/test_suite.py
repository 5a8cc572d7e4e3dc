"""The benchmark's kernels, at small sizes: their results, and the checks that their code keeps."""

import numpy as np
import pytest

import lapilli as lp
import suite
from peers import Lapilli
from support import general_variants

SHRINK = 128


def launched(problem, device=None):
    peer = Lapilli(device=device)
    args = peer.arguments(problem)
    peer.launcher(problem, args)()
    return args[problem.output].asnumpy(), peer.last_kernel


@pytest.mark.parametrize("name", suite.names())
def test_fast_variants_agree_with_the_general_one_and_with_numpy(name):
    problem = suite.problem(name, SHRINK)
    with general_variants():
        general = launched(problem, "cpu")[0]
    for answer in (general, launched(problem)[0], launched(problem, "cpu")[0]):
        assert problem.is_right(answer) if problem.is_right else problem.agrees(answer, general)


@pytest.mark.parametrize("name", suite.names("classic"))
def test_only_kernels_that_index_by_data_have_checks_or_polls_left(name):
    ir = launched(suite.problem(name, SHRINK))[1].llvm_ir()
    # Both reporting a fault and polling start by loading from the status block.
    assert ("@lapilli.atomic.load.status" in ir) == (name in ("histogram", "sparse product"))


def test_neighbours_are_coarsened_into_wide_accesses_and_register_tiles():
    saxpy, product = (launched(suite.problem(name, SHRINK))[1] for name in ("saxpy", "naive product"))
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
