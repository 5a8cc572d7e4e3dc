constexpr int TREE_STEPS = 32, RADIUS = 8;

struct CrcTable {
    u32 entries[256];
    __device__ constexpr CrcTable() : entries() {
        for (u32 byte = 0; byte < 256; byte++) {
            u32 crc = byte;
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
            entries[byte] = crc;
        }
    }
};
// In constant memory, lanes that read different entries would take turns.
__device__ const CrcTable CRC_TABLE;

KERNEL dilate(const u8 *image, u8 *out, int h, int w) {
    int x = X, y = Y, brightest = 0;
    if (y >= h || x >= w) return;
    for (int dy = -2; dy < 3; dy++)
        for (int dx = -2; dx < 3; dx++)
            if (y + dy >= 0 && y + dy < h && x + dx >= 0 && x + dx < w)
                brightest = max(brightest, (int)image[(y + dy) * w + x + dx]);
    out[y * w + x] = brightest;
}

KERNEL to_hsv(const float *rgb, float *hsv, int n) {
    int i = X;
    if (i >= n) return;
    float r = rgb[3 * i], g = rgb[3 * i + 1], b = rgb[3 * i + 2];
    float high = fmaxf(fmaxf(r, g), b), spread = high - fminf(fminf(r, g), b), hue;
    if (spread == 0) hue = 0;
    else if (high == r) hue = (g - b) / spread;
    else if (high == g) hue = 2 + (b - r) / spread;
    else hue = 4 + (r - g) / spread;
    hsv[3 * i] = hue < 0 ? hue * 60 + 360 : hue * 60;
    hsv[3 * i + 1] = high > 0 ? spread / high : 0;
    hsv[3 * i + 2] = high;
}

KERNEL stereo(const u8 *left, const u8 *right, u8 *disparity, int h, int w) {
    int x = X, y = Y, best = 0, least = 1 << 30;
    if (y < 2 || y >= h - 2 || x < 17 || x >= w - 2) return;
    for (int d = 0; d < 16; d++) {
        int cost = 0;
        for (int dy = -2; dy < 3; dy++)
            for (int dx = -2; dx < 3; dx++) cost += abs(left[(y + dy) * w + x + dx] - right[(y + dy) * w + x + dx - d]);
        if (cost < least) best = d, least = cost;
    }
    disparity[y * w + x] = best;
}

KERNEL wave(const float *before, const float *now, const float *speed, float *after, int h, int w) {
    int x = X, y = Y, at = y * w + x;
    if (y < 2 || y >= h - 2 || x < 2 || x >= w - 2) return;
    float close = now[at - w] + now[at + w] + now[at - 1] + now[at + 1];
    float far = now[at - 2 * w] + now[at + 2 * w] + now[at - 2] + now[at + 2];
    after[at] = 2 * now[at] - before[at] + speed[at] * (4 / 3.f * close - far / 12 - 5 * now[at]);
}

KERNEL cloth_forces(const float *position, float *force, float rest, int h, int w) {
    int x = X, y = Y, at = 3 * (y * w + x);
    if (y >= h || x >= w) return;
    const int steps[4][2] = {{-1, 0}, {1, 0}, {0, -1}, {0, 1}};
    float fx = 0, fy = 0, fz = 0;
    for (int k = 0; k < 4; k++) {
        int ny = y + steps[k][0], nx = x + steps[k][1], other = 3 * (ny * w + nx);
        if (ny >= 0 && ny < h && nx >= 0 && nx < w) {
            float ex = position[other] - position[at], ey = position[other + 1] - position[at + 1];
            float ez = position[other + 2] - position[at + 2], pull = 1 - rest / sqrtf(ex * ex + ey * ey + ez * ez);
            fx += pull * ex, fy += pull * ey, fz += pull * ez;
        }
    }
    force[at] = fx, force[at + 1] = fy, force[at + 2] = fz;
}

KERNEL rotary(const float *x, float *out, int tokens, int heads, int width) {
    int pair = X, head = Y, token = Z, at = (token * heads + head) * width + 2 * pair;
    if (token >= tokens || head >= heads || 2 * pair >= width) return;
    float angle = token * expf(pair * (-18.42f / width)), a = x[at], b = x[at + 1];
    out[at] = a * cosf(angle) - b * sinf(angle);
    out[at + 1] = a * sinf(angle) + b * cosf(angle);
}

KERNEL checksums(const u8 *packets, u32 *out, int n, int length) {
    int i = X;
    if (i >= n) return;
    u32 crc = 0xffffffffu;
    for (int k = 0; k < length; k++) crc = CRC_TABLE.entries[(crc ^ packets[i * length + k]) & 0xff] ^ crc >> 8;
    out[i] = ~crc;
}

KERNEL page_rank(const int *starts, const int *sources, const int *degrees, const double *rank, double *out, int n) {
    int v = X;
    if (v >= n) return;
    double total = 0;
    for (int e = starts[v]; e < starts[v + 1]; e++) total += rank[sources[e]] / degrees[sources[e]];
    out[v] = 0.15 / n + 0.85 * total;
}

KERNEL american_put(const float *spot, const float *strike, float *price, int n) {
    int i = X;
    if (i >= n) return;
    float up = 1.03f, chance = 0.51f, discount = 0.999f, values[TREE_STEPS + 1];
    float lowest = spot[i] / powf(up, TREE_STEPS), level = lowest;
    for (int k = 0; k <= TREE_STEPS; k++) values[k] = fmaxf(strike[i] - level, 0), level *= up * up;
    for (int step = TREE_STEPS; step > 0; step--) {
        level = lowest *= up;
        for (int k = 0; k < step; k++) {
            float held = discount * (chance * values[k + 1] + (1 - chance) * values[k]);
            values[k] = fmaxf(held, strike[i] - level), level *= up * up;
        }
    }
    price[i] = values[0];
}

KERNEL moving_average(const float *x, float *out, int n) {
    __shared__ float window[256 + 2 * RADIUS];
    int t = threadIdx.x, i = X;
    for (int k = t; k < 256 + 2 * RADIUS; k += 256) {
        int j = i - t + k - RADIUS;
        window[k] = j >= 0 && j < n ? x[j] : 0;
    }
    __syncthreads();
    if (i >= n) return;
    float total = 0;
    for (int k = 0; k < 2 * RADIUS + 1; k++) total += window[t + k];
    out[i] = total / (2 * RADIUS + 1);
}
