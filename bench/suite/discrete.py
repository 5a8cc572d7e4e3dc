"""Sorting, searching, graphs, hashing and dynamic programming."""

import numpy as np

import lapilli as lp

from .problem import Catalogue, Problem, Scale, f32, integers, uniform

catalogue = Catalogue()

BLOCK = 512
WORD = 32


@lp.kernel
def bitonic_sort(keys, out):
    block = lp.shared.array(BLOCK, np.int32)
    t, i = lp.local_id(0), lp.global_id(0)
    block[t] = keys[i]
    lp.barrier()
    k = 2
    while k <= BLOCK:
        j = k // 2
        while j > 0:
            partner = t ^ j
            if partner > t:
                a, b = block[t], block[partner]
                if (a > b) == (t & k == 0):
                    block[t], block[partner] = b, a
            lp.barrier()
            j //= 2
        k *= 2
    out[i] = block[t]


@catalogue.add("bitonic sort")
def _(scale: Scale) -> Problem:
    n = BLOCK * max(1, 16384 // scale.shrink**2)
    return Problem(bitonic_sort, (n,), [integers(-(2**31), 2**31, n, np.int32), np.zeros(n, np.int32)], (), 1, (BLOCK,))


@lp.kernel
def binary_search(table, queries, places):
    i = lp.global_id(0)
    if i < queries.size:
        low, high = 0, table.size
        while low < high:
            middle = (low + high) // 2
            if table[middle] < queries[i]:
                low = middle + 1
            else:
                high = middle
        places[i] = low


@catalogue.add("binary search")
def _(scale: Scale) -> Problem:
    n, length = scale.length(8_000_000), scale.side(100_000)
    args = [np.sort(integers(0, 2**40, length, np.int64)), integers(0, 2**40, n, np.int64, 1), np.zeros(n, np.int32)]
    return Problem(binary_search, (n,), args, (length, n), 2)


@lp.kernel
def compact(values, keep, out, count):
    i = lp.global_id(0)
    if i < values.size and keep[i]:
        out[lp.atomic.add(count, 0, 1) % out.size] = values[i]


@catalogue.add("compaction")
def _(scale: Scale) -> Problem:
    n = scale.length(2**24)
    return Problem(
        compact, (n,), [uniform(n), uniform(n, seed=1) < 0.1, np.zeros(n, f32), np.zeros(1, np.uint32)], (n,), 3
    )


@lp.kernel
def largest_by_key(keys, values, largest):
    i = lp.global_id(0)
    if i < keys.size:
        lp.atomic.max(largest, keys[i], values[i])


@catalogue.add("maximum by key")
def _(scale: Scale) -> Problem:
    n = scale.length(10_000_019)
    args = [integers(0, 200, n, np.uint8), integers(0, 2**63, n, np.uint64), np.zeros(200, np.uint64)]
    return Problem(largest_by_key, (n,), args, (n,), 2)


@lp.kernel
def relax_edges(starts, targets, lengths, distance, improved):
    v = lp.global_id(0)
    if v < distance.size and distance[v] < 300:
        for e in range(starts[v], starts[v + 1]):
            through = distance[v] + lengths[e]
            if through < distance[targets[e]]:
                lp.atomic.min(improved, targets[e], through)


@catalogue.add("shortest paths")
def _(scale: Scale) -> Problem:
    n = scale.length(3_000_000)
    starts = np.append(0, integers(2, 14, n, np.int32).cumsum()).astype(np.int32)
    edges, distance = int(starts[-1]), integers(0, 1000, n, np.int32, 1)
    args = [starts, integers(0, n, edges, np.int32), integers(1, 700, edges, np.int32, 2), distance, distance.copy()]
    return Problem(relax_edges, (n,), args, (n,), 4)


@lp.kernel
def floyd_warshall(distance, k):
    j, i = lp.global_id(0), lp.global_id(1)
    n = distance.shape[0]
    if i < n and j < n:
        through = distance[i, k] + distance[k, j]
        if through < distance[i, j]:
            distance[i, j] = through


@catalogue.add("Floyd-Warshall step")
def _(scale: Scale) -> Problem:
    n = scale.side(6500)
    return Problem(floyd_warshall, (n, n), [integers(1, 1000, (n, n), np.int32), np.int32(n // 3)], (n,), 0)


@lp.device_func
def mix(h):
    h = (h ^ h >> 16) * np.uint32(0x85EBCA6B)
    h = (h ^ h >> 13) * np.uint32(0xC2B2AE35)
    return h ^ h >> 16


@lp.kernel
def look_up(slots, keys, found):
    i = lp.global_id(0)
    if i < keys.size:
        mask = slots.size - 1
        slot = mix(keys[i]) & mask
        while slots[slot] != 0 and slots[slot] != keys[i]:
            slot = (slot + 1) & mask
        found[i] = slots[slot] != 0


@catalogue.add("hash table")
def _(scale: Scale) -> Problem:
    n, size = scale.length(10_000_000), max(scale.length(2**20), 16)
    slots = integers(1, 64, size, np.uint32) * (np.arange(size) % 7 * integers(0, 3, size, np.int32) > 2)
    return Problem(
        look_up,
        (n,),
        [slots, integers(1, 64, n, np.uint32) * integers(1, 9999, n, np.uint32, 1), np.zeros(n, bool)],
        (size, n),
        2,
    )


@lp.kernel
def fnv_hash(text, hashes):
    i = lp.global_id(0)
    if i < text.shape[0]:
        h = np.uint64(0xCBF29CE484222325)
        for byte in text[i]:
            h = (h ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[i] = h


@catalogue.add("string hashes")
def _(scale: Scale) -> Problem:
    n = scale.length(2_000_000)
    return Problem(fnv_hash, (n,), [integers(32, 127, (n, 80), np.uint8), np.zeros(n, np.uint64)], (n, 80), 1)


@lp.kernel
def edit_distance(words, query, out):
    w = lp.global_id(0)
    if w < words.shape[0]:
        row = lp.local.array(WORD + 1, np.int32)
        for j in range(WORD + 1):
            row[j] = j
        for i in range(query.size):
            diagonal, row[0] = row[0], i + 1
            for j in range(1, WORD + 1):
                changed = diagonal + (words[w, j - 1] != query[i])
                diagonal = row[j]
                row[j] = min(changed, row[j] + 1, row[j - 1] + 1)
        out[w] = row[WORD]


@catalogue.add("edit distance")
def _(scale: Scale) -> Problem:
    n = scale.length(500_000)
    args = [integers(97, 101, (n, WORD), np.uint8), integers(97, 101, 40, np.uint8), np.zeros(n, np.int32)]
    return Problem(edit_distance, (n,), args, (n, 40), 2)


@lp.kernel
def knapsack(best, weight, worth, out):
    room = lp.global_id(0)
    if room < best.size:
        out[room] = best[room] if room < weight else max(best[room], best[room - weight] + worth)


@catalogue.add("knapsack step")
@catalogue.add("knapsack step, small", 10_000)
def _(scale: Scale, capacity: int = 40_000_000) -> Problem:
    n = scale.length(capacity) + 1
    args = [integers(0, 10**6, n, np.int32), np.int32(n // 1000 + 3), np.int32(500), np.zeros(n, np.int32)]
    return Problem(knapsack, (n,), args, (n,), 3)


@lp.kernel
def collatz(steps):
    i = lp.global_id(0)
    if i < steps.size:
        n, count = i + 1, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            count += 1
        steps[i] = count


@catalogue.add("Collatz")
def _(scale: Scale) -> Problem:
    n = scale.length(3_000_000)
    return Problem(collatz, (n,), [np.zeros(n, np.int16)], (n,), 0)
