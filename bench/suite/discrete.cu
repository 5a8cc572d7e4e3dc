#define BLOCK 512
#define WORD 32

KERNEL bitonic_sort(const int *keys, int *out) {
    __shared__ int block[BLOCK];
    int t = threadIdx.x, i = X;
    block[t] = keys[i];
    __syncthreads();
    for (int k = 2; k <= BLOCK; k *= 2)
        for (int j = k / 2; j > 0; j /= 2) {
            int partner = t ^ j;
            if (partner > t) {
                int a = block[t], b = block[partner];
                if ((a > b) == ((t & k) == 0)) block[t] = b, block[partner] = a;
            }
            __syncthreads();
        }
    out[i] = block[t];
}

KERNEL binary_search(const i64 *table, const i64 *queries, int *places, int length, int n) {
    int i = X;
    if (i < n) {
        int low = 0, high = length;
        while (low < high) {
            int middle = (low + high) / 2;
            if (table[middle] < queries[i]) low = middle + 1;
            else high = middle;
        }
        places[i] = low;
    }
}

KERNEL compact(const float *values, const bool *keep, float *out, u32 *count, int n) {
    int i = X;
    if (i < n && keep[i]) out[atomicAdd(count, 1u) % n] = values[i];
}

KERNEL largest_by_key(const u8 *keys, const u64 *values, u64 *largest, int n) {
    int i = X;
    if (i < n) atomicMax(&largest[keys[i]], values[i]);
}

KERNEL relax_edges(const int *starts, const int *targets, const int *lengths, const int *distance, int *improved, int n) {
    int v = X;
    if (v < n && distance[v] < 300)
        for (int e = starts[v]; e < starts[v + 1]; e++) {
            int through = distance[v] + lengths[e];
            if (through < distance[targets[e]]) atomicMin(&improved[targets[e]], through);
        }
}

KERNEL floyd_warshall(int *distance, int k, int n) {
    int j = X, i = Y;
    if (i < n && j < n) {
        int through = distance[i * n + k] + distance[k * n + j];
        if (through < distance[i * n + j]) distance[i * n + j] = through;
    }
}

__device__ u32 mix(u32 h) {
    h = (h ^ h >> 16) * 0x85EBCA6B;
    h = (h ^ h >> 13) * 0xC2B2AE35;
    return h ^ h >> 16;
}

KERNEL look_up(const u32 *slots, const u32 *keys, bool *found, int size, int n) {
    int i = X;
    if (i < n) {
        u32 mask = size - 1, slot = mix(keys[i]) & mask;
        while (slots[slot] != 0 && slots[slot] != keys[i]) slot = (slot + 1) & mask;
        found[i] = slots[slot] != 0;
    }
}

KERNEL fnv_hash(const u8 *text, u64 *hashes, int n, int length) {
    int i = X;
    if (i < n) {
        u64 h = 0xCBF29CE484222325;
        for (int k = 0; k < length; k++) h = (h ^ text[i * length + k]) * 0x100000001B3;
        hashes[i] = h;
    }
}

KERNEL edit_distance(const u8 *words, const u8 *query, int *out, int n, int length) {
    int w = X;
    if (w < n) {
        int row[WORD + 1];
        for (int j = 0; j <= WORD; j++) row[j] = j;
        for (int i = 0; i < length; i++) {
            int diagonal = row[0];
            row[0] = i + 1;
            for (int j = 1; j <= WORD; j++) {
                int changed = diagonal + (words[w * WORD + j - 1] != query[i]);
                diagonal = row[j];
                row[j] = min(changed, min(row[j] + 1, row[j - 1] + 1));
            }
        }
        out[w] = row[WORD];
    }
}

KERNEL knapsack(const int *best, int weight, int worth, int *out, int n) {
    int room = X;
    if (room < n) out[room] = room < weight ? best[room] : max(best[room], best[room - weight] + worth);
}

KERNEL collatz(short *steps, int size) {
    int i = X;
    if (i < size) {
        i64 n = i + 1;
        int count = 0;
        for (; n != 1; count++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
        steps[i] = count;
    }
}
