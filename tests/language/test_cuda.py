"""`lapilli.cuda`: numba-cuda's spelling."""

import contextlib
import math
import pickle
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import lapilli as lp
from lapilli import cuda
from lapilli.cuda import random, threadIdx
from lapilli.cuda._refused import Refused

FULL = 0xFFFFFFFF


@pytest.fixture(params=["vulkan", "cpu", "sim", "sim with subgroups of 64"])
def warps(request, monkeypatch):
    """Lavapipe's subgroups are narrower than a warp, so the CPU stands in for it, under the race checker."""
    default, name = lp.get_device(), request.param.split()[0]
    stands_in = name == "vulkan" and default.subgroup_size < 32
    lp.select_device("cpu" if stands_in else default if name == "vulkan" else name)
    if request.param.endswith("64"):
        monkeypatch.setattr(lp.subgroup, "_SIMULATED_SIZE", 64)
    with lp.check() if stands_in else contextlib.nullcontext():
        yield
    lp.select_device(default)


def test_a_thread_knows_its_place(device):
    @cuda.jit
    def place(out):
        x, y, z = cuda.grid(3)
        own, block = threadIdx, cuda.blockIdx
        out[x, y, z] = own.x, own.y, own.z, block.x, block.y, block.z, cuda.laneid
        assert cuda.gridsize(3) == out.shape[:3] and cuda.gridsize(2) == out.shape[:2] and cuda.grid(1) == x
        assert (cuda.blockDim.x, cuda.blockDim.z, cuda.gridDim.y, cuda.warpsize) == (8, 2, 3, 32)

    out = np.zeros((16, 9, 2, 7), int)
    place[(2, 3, 1), (8, 3, 2)](out)
    x, y, z = np.indices(out.shape[:3])
    expected = [x % 8, y % 3, z, x // 8, y // 3, 0 * z, (x % 8 + y % 3 * 8 + z * 24) % 32]
    assert (out == np.stack(expected, axis=-1)).all()


def test_a_register_is_no_constant_to_a_helper(device):
    def half_or_third(x32):
        return x32 if is_first() else 1 / 3

    def is_first():
        return cuda.threadIdx.x == 0

    @cuda.jit
    def choose(out):
        out[cuda.threadIdx.x + cuda.threadIdx.y] = half_or_third(np.float32(0.5))

    out = np.zeros(2)
    choose[1, 2](out)
    assert out.tolist() == [0.5, np.float32(1 / 3)]


def test_signatures_options_device_functions_and_forall(device):
    @cuda.jit("float32(float32, float32)", device=True, inline=True)
    def mean(a, b):
        return (a + b) / 2

    @cuda.jit
    def also_a_kernel(out, i):
        out[i] += cuda.int32(1.9)

    @cuda.jit(cuda.void(cuda.float32[:], cuda.int32), fastmath=True, max_registers=32, lineinfo=True, cache=True)
    def fill(out, n):
        i = cuda.grid(1)
        if i < n:
            out[i] = mean(i, 1)
            also_a_kernel(out, i)

    out = cuda.device_array(200, np.float32)
    fill.forall(200)(out, 200)
    fill.forall(0)(out, 200)
    assert out.copy_to_host().tolist() == [(i + 1) / 2 + 1 for i in range(200)]
    pickle.loads(pickle.dumps(also_a_kernel))[1, 1, 0, 0](out, 0)
    assert out[0] == 2.5


def test_a_lone_signature_casts_numbers(device):
    @cuda.jit("float64(float64[:], float64, int32)", device=True)
    def scaled(a, factor, i=0):
        return a[i] * factor

    @cuda.jit("void(float64[:], float32, int32)")
    def apply(a, x, n):
        a[0], a[1], a[2] = scaled(a, x), scaled(a, i=x, factor=n), x

    a = np.array([1.0, 3.0, 0.0])
    apply[1, 1](a, np.float64(1.1), 0xFFFF_FFFF)
    assert a.tolist() == [np.float32(1.1), -3, np.float32(1.1)]


def test_declared_int32_arithmetic_has_64_bits_as_in_numba(device):
    @cuda.jit("int32(int32)", device=True)
    def high_part(n):
        return n * n >> 16

    @cuda.jit("void(int64[:], int32)")
    def square(out, n):
        out[:] = n * n, high_part(n) * n

    out = np.zeros(2, int)
    square[1, 1](out, 100_000)
    assert out.tolist() == [10**10, (10**10 >> 16) * 100_000]


def test_half_precision_rounds_each_result_once(device):
    @cuda.jit
    def compute(x, out):
        i = cuda.grid(1)
        a, b, c = x[i]
        out[i] = cuda.fp16.hadd(a, b), cuda.fp16.hsqrt(abs(a)), cuda.fp16.hlt(a, b), cuda.fp16.hfma(a, b, c)

    x, out = np.random.default_rng(0).uniform(-9, 9, (32, 3)).astype(np.float16), np.zeros((32, 4))
    # The product lies halfway between two float16, and a float32 would lose the addend that decides the tie.
    x[0] = 3, 683, 2.0**-24
    compute[1, 32](x, out)
    a, b, c = x.T
    assert (out.T == [a + b, np.sqrt(abs(a)), a < b, np.float16(np.float64(a) * b + c)]).all()


def test_dynamic_shared_memory_has_the_size_of_its_launch_and_one_address(device):
    def second_half():
        memory = cuda.shared.array(0, dtype=cuda.int32)
        return memory[memory.size // 2 :]

    @cuda.jit
    def reverse(a):
        t, memory = cuda.threadIdx.x, cuda.shared.array(shape=0, dtype=np.int32)
        first, second = cuda.shared.array(1, np.int32), cuda.shared.array(1, np.int32, alignment=16)
        if t == 0:
            first[0], second[0] = 100, 1000
        second_half()[t] = a[t]
        cuda.syncthreads()
        a[t] = memory[-1 - t] + first[0] + second[0]

    launches = {n: reverse[1, n, cuda.stream(), 8 * n] for n in (4, 6)}
    for n in (6, 4, 6):
        a = np.arange(n, dtype=np.int32)
        launches[n](a)
        assert a.tolist() == list(range(1099 + n, 1099, -1))
    with pytest.raises(IndexError):
        reverse[1, 4, 0, 8](a)


def test_local_and_constant_arrays(device):
    table = np.array([3, 1, 4], np.int16)

    @cuda.jit
    def look_up(out):
        own, constants = cuda.local.array((2, 3), cuda.float32), cuda.const.array_like(table)
        for k in range(3):
            own[1, k] = cuda.ldca(constants, k) * cuda.grid(1)
        cuda.stcg(out, cuda.grid(1), own[1].sum())

    out = np.zeros(3)
    look_up[3, 1](out)
    assert out.tolist() == [0, 8, 16]


@pytest.mark.parametrize("kind", [np.uint32, np.uint64])
def test_atomic_counters_wrap_at_their_limit(device, kind):
    @cuda.jit
    def count(counters, seen):
        cuda.atomic.add(seen, cuda.atomic.inc(counters, (0, 0), 6), 1)
        cuda.atomic.dec(counters[0], 1, 6)
        cuda.atomic.compare_and_swap(counters[1], 5, 77)

    counters, seen = np.array([[0, 99], [5, 0]], kind), np.zeros(7, np.int32)
    count[2, 50](counters, seen)
    assert counters.tolist() == [[100 % 7, -100 % 7], [77, 0]]
    assert seen.tolist() == np.bincount(np.arange(100) % 7).tolist()


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_nanmin_and_nanmax_pass_over_nan(device, kind):
    @cuda.jit
    def extremes(values, out):
        value = values[cuda.grid(1)]
        cuda.atomic.nanmin(out, 0, value)
        cuda.atomic.nanmax(out, 1, value)
        cuda.atomic.max(out, 2, value)

    values, out = kind([np.nan, 3, -2, np.nan, 7, 1] * 8), kind([np.nan, np.nan, 0])
    with lp.check():
        extremes[2, 24](values, out)
    assert out.tolist() == [-2, 7, 7]


def test_the_barriers_that_vote(device):
    @cuda.jit
    def vote(a, out):
        i = cuda.grid(1)
        out[i] = cuda.syncthreads_count(a[i]), cuda.syncthreads_and(a[i]), cuda.syncthreads_or(a[i])

    a, out = np.array([[0] * 40, [1] * 40, [0, 2] * 20]).ravel(), np.zeros((120, 3), int)
    vote[3, 40](a, out)
    with lp.check():
        vote[3, 40](a, out)
    assert out.tolist() == [[0, 0, 0]] * 40 + [[40, 1, 1]] * 40 + [[20, 0, 1]] * 40


def test_shuffles_stay_within_a_warp_of_32(warps):
    @cuda.jit
    def shuffle(out):
        t = cuda.threadIdx.x + cuda.threadIdx.y * cuda.blockDim.x
        up, down = cuda.shfl_up_sync(FULL, t, 3), cuda.shfl_down_sync(FULL, np.float32(t), 20)
        out[t] = cuda.shfl_sync(-1, t, 49), up, down, cuda.shfl_xor_sync(FULL, t, 16)

    out = np.zeros((96, 4), int)
    shuffle[1, (12, 8)](out)
    assert out.tolist() == [
        [t // 32 * 32 + 17, t - 3 * (t % 32 > 2), t + 20 * (t % 32 < 12), t ^ 16] for t in range(96)
    ]


def test_votes_and_matches(warps):
    @cuda.jit
    def vote(out):
        t = cuda.threadIdx.x
        if cuda.laneid >= 4:
            mask = cuda.activemask()
            out[t, :3] = mask, cuda.ballot_sync(mask, t % 2), cuda.match_any_sync(mask, t // 8)
            out[t, 3:6] = cuda.all_sync(mask, t < 40), cuda.any_sync(mask, t == 63), cuda.eq_sync(mask, t > 50)
            out[t, 6:8] = cuda.match_all_sync(mask, t // 40)
            out[t, 8] = cuda.popc(mask & cuda.lanemask_lt())

    out, mask = np.zeros((64, 9), int), FULL - 15
    vote[1, 64](out)
    for t in (t for t in range(64) if t % 32 >= 4):
        first, same = t < 32, 0xFF << t % 32 // 8 * 8 & mask
        assert out[t].tolist() == [mask, 0xAAAA_AAA0, same, first, not first, first, mask * first, first, t % 32 - 4]


def test_the_last_warp_of_a_reduction_needs_only_syncwarp(warps):
    @cuda.jit
    def total(a, out):
        t, sums = cuda.threadIdx.x, cuda.shared.array(64, np.int32)
        sums[t] = a[t]
        cuda.syncthreads()
        if t < 32:
            for step in (32, 16, 8, 4, 2, 1):
                if t < step:
                    sums[t] += sums[t + step]
                cuda.syncwarp()
            out[t] = sums[0]

    out = np.zeros(32, int)
    total[1, 64](np.arange(64), out)
    assert out.tolist() == [2016] * 32


def test_warps_are_exact_or_refused(compiled):
    @cuda.jit
    def far(out):
        out[cuda.laneid] = cuda.shfl_sync(FULL, cuda.laneid, 31)

    out = np.zeros(32, int)
    if compiled.kind != "CPU" and compiled.subgroup_size < 32:
        with pytest.raises(lp.CompileError, match=r"(?s)a warp has 32 lanes.*cuda\.shfl_sync\(FULL.*CPU device"):
            far[1, 32](out)
    else:
        far[1, 32](out)
        assert out.tolist() == [31] * 32


def test_bit_intrinsics(device, capsys):
    @cuda.jit
    def show(word, signed):
        x = word[0]
        print(cuda.popc(x), cuda.clz(x), cuda.ffs(x), cuda.brev(x), cuda.ffs(x - x), cuda.clz(np.uint64(x)))
        print(cuda.popc(np.int32(signed[0])), cuda.popc(signed[0] << 40), cuda.selp(x, 1, 2), cuda.cbrt(8.0))
        cuda.popc(signed[0])

    with pytest.raises(ValueError, match="depends on its width"):
        show[1, 1](np.uint32([0xF0]), np.int32([-2]))
        cuda.synchronize()
    assert capsys.readouterr().out == f"4 24 5 {0x0F00_0000} 0 56\n31 23 1 2.0\n"


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_fma_rounds_once(device, kind):
    @cuda.jit
    def fuse(a, b, c, out):
        i = cuda.grid(1)
        out[i] = cuda.fma(a[i], b[i], c[i])

    a, b = np.random.default_rng(0).uniform(-9, 9, (2, 64)).astype(kind)
    c, out = -(a * b), np.zeros(64, kind)
    a[0], c[1] = np.inf, -np.inf
    fuse[1, 64](a, b, c, out)
    errors = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in np.stack([a, b, c], 1)[2:].tolist()]
    assert out.tolist() == [math.copysign(math.inf, b[0]), -math.inf, *errors]


@pytest.mark.parametrize(
    "body, message",
    [
        (lambda a: cuda.grid(4), "must be 1, 2 or 3"),
        (lambda a: cuda.clz(a[0]), "depends on the operand's width"),
        (lambda a: cuda.atomic.inc(a, 0, 1), "uint32 or uint64"),
        (lambda a: cuda.cg.this_grid().sync(), "cannot make a whole grid wait"),
        (lambda a: cuda.float3(1, 2, 3), "named tuple"),
        (lambda a: (cuda.shared.array(0, np.int32), cuda.shared.array(0, np.float32)), "already an array of int32"),
    ],
)
def test_a_refusal_points_at_the_users_line(device, body, message):
    @cuda.jit
    def call(a):
        body(a)

    with pytest.raises(lp.CompileError, match=message) as caught:
        call[1, 1, 0, 64](np.zeros(1, np.int32))
    assert "(lambda a: " in str(caught.value) and "_library" not in str(caught.value)


def test_a_fault_points_at_the_users_line(compiled):
    @cuda.jit
    def past_the_end(a):
        cuda.atomic.nanmax(a, 5, 1)

    with pytest.raises(IndexError, match=re.escape("cuda.atomic.nanmax(a, 5, 1)")) as caught:
        past_the_end[1, 1](np.zeros(2, np.float32))
    assert "_library" not in str(caught.value)


def test_reduce(device):
    add, a = cuda.reduce(lambda a, b: a + b), np.arange(300, dtype=np.int32)
    assert (add(a), add(cuda.to_device(a), size=10, init=5), add(a[:0], init=7)) == (a.sum(), 50, 7)
    res = cuda.to_device(np.zeros(2, np.int32))
    assert cuda.Reduce(lambda a, b: max(a, b))(a, res=res) is None
    assert res.tolist() == [299, 0]


def test_arrays_streams_and_events(device):
    @cuda.jit
    def increment(a):
        a[cuda.grid(2)] += 1

    host, stream, start, end = np.zeros((2, 3), order="F"), cuda.stream(), cuda.event(), cuda.event(timing=True)
    start.record(stream)
    copy = cuda.to_device(host, stream)
    increment[1, (2, 3), stream](copy)
    increment[1, (2, 3)](cuda.In(host))
    end.record(stream=0)
    end.wait(stream)
    assert cuda.event_elapsed_time(start, end) >= 0
    assert copy.flags.f_contiguous and cuda.device_array_like(host).flags.f_contiguous and not host.any()
    assert cuda.to_device(copy) is copy and cuda.is_cuda_array(copy) and not cuda.is_cuda_array(host)
    for array in (cuda.pinned_array_like(host), cuda.mapped_array((2, 3)), cuda.managed_array((2, 3)), host):
        copy.copy_to_host(array, stream=0)
        with cuda.pinned(array), cuda.mapped(array) as mapped:
            increment[1, (2, 3)](mapped)
        cuda.synchronize()
        assert type(array) is np.ndarray and (array == 2).all()
    assert (cuda.to_device(host, to=copy).copy_to_host() == 2).all()


def test_devices(device):
    current = cuda.get_current_device()
    with cuda.gpus[current.id] as selected:
        assert selected == cuda.select_device(current.id) == cuda.gpus.current and lp.get_device() == device
    assert cuda.is_available() and current.name == device.name and not hasattr(current, "compute_capability")


def reference_generator(seed, subsequence):
    """xoroshiro128+ as it was published, seeded by SplitMix64."""

    def step(a, b):
        b ^= a
        return ((a << 55 | a >> 9) ^ b ^ b << 14) % 2**64, (b << 36 | b >> 28) % 2**64

    z = (seed + 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    state = (z ^ z >> 31,) * 2
    for _ in range(subsequence):
        jumped = (0, 0)
        for bit in range(128):
            if 0xD86B048B86AA9922_BEAC0467EBA5FACB >> bit & 1:
                jumped = (jumped[0] ^ state[0], jumped[1] ^ state[1])
            state = step(*state)
        state = jumped
    while True:
        yield (sum(state) % 2**64 >> 11) / 2**53
        state = step(*state)


def test_random_numbers_follow_the_published_generator(device):
    @cuda.jit
    def draw(states, out):
        i = cuda.grid(1)
        out[i, 0] = random.xoroshiro128p_uniform_float64(states, i)
        out[i, 1] = random.xoroshiro128p_uniform_float32(states, i)
        out[i, 2] = random.xoroshiro128p_normal_float64(states, i)
        out[i, 3] = random.xoroshiro128p_normal_float32(states, i)

    out = np.zeros((7, 4))
    draw[1, 7](random.create_xoroshiro128p_states(7, seed=11, subsequence_start=5), out)
    for i, row in enumerate(out):
        draws = reference_generator(11, 5 + i)
        assert row[:2].tolist() == [next(draws), np.float32(next(draws))]
        normals = [math.sqrt(-2 * math.log(next(draws))) * math.cos(math.tau * next(draws)) for _ in range(2)]
        assert row[2:] == pytest.approx(normals, abs=1e-5)


def documented(heading):
    """Each name in the first column of the table under a heading, with the last column."""
    page = (Path(__file__).parents[2] / "docs/porting.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|(?:.*\|)? (.*?) ?\|$", page.split(f"## {heading}\n")[1].split("\n#")[0], re.M)
    return {name: remark for names, remark in rows for name in re.findall(r"`(\w+)`", names)}


def test_the_manual_lists_every_name_as_what_it_is():
    working, refused = documented("numba-cuda's names that work"), documented("numba-cuda's names that are refused")
    vectors = [
        name
        for name in vars(cuda)
        if re.fullmatch(r"(u?(char|short|int|long|longlong)|float|double)(\d+x)?[1-4]", name)
    ]
    refused |= dict.fromkeys(vectors, refused["float3"])
    assert {name for name in vars(cuda) if name[0].isalpha()} - {"load_kernel"} == working.keys() | refused.keys()
    assert not [name for name in working if isinstance(getattr(cuda, name), Refused)]
    for name, remark in refused.items():
        with pytest.raises(NotImplementedError) as caught:
            getattr(cuda, name)()
        assert (
            str(caught.value).lower()
            == f"`cuda.{name}` is not available, since {remark}".replace(". ", "\n", 1).lower()
        )
