__constant__ float BINOMIAL[5] = {1 / 16.f, 4 / 16.f, 6 / 16.f, 4 / 16.f, 1 / 16.f};

KERNEL greyscale(const u8 *rgb, u8 *grey, int h, int w) {
    int x = X, y = Y, at = y * w + x;
    if (y < h && x < w) grey[at] = (77 * rgb[3 * at] + 150 * rgb[3 * at + 1] + 29 * rgb[3 * at + 2]) >> 8;
}

KERNEL blend(const u8 *top, u8 *bottom, int h, int w) {
    int x = X, y = Y, at = 4 * (y * w + x);
    if (y < h && x < w) {
        int alpha = top[at + 3];
        for (int c = 0; c < 3; c++) bottom[at + c] = (top[at + c] * alpha + bottom[at + c] * (255 - alpha)) / 255;
    }
}

KERNEL blur(const float *image, float *out, int h, int w) {
    int x = X, y = Y;
    if (y < h && x < w) {
        float total = 0;
        for (int dy = -2; dy < 3; dy++)
            for (int dx = -2; dx < 3; dx++) {
                float weight = BINOMIAL[dy + 2] * BINOMIAL[dx + 2];
                total += weight * image[min(max(y + dy, 0), h - 1) * w + min(max(x + dx, 0), w - 1)];
            }
        out[y * w + x] = total;
    }
}

KERNEL sobel(const u8 *a, short *edges, int h, int w) {
    int x = X, y = Y, at = y * w + x;
    if (y < 1 || x < 1 || y >= h - 1 || x >= w - 1) return;
    int gx = a[at - w + 1] + 2 * a[at + 1] + a[at + w + 1] - a[at - w - 1] - 2 * a[at - 1] - a[at + w - 1];
    int gy = a[at + w - 1] + 2 * a[at + w] + a[at + w + 1] - a[at - w - 1] - 2 * a[at - w] - a[at - w + 1];
    edges[at] = abs(gx) + abs(gy);
}

KERNEL median(const u16 *image, u16 *out, int h, int w) {
    int x = X, y = Y;
    if (0 < y && y < h - 1 && 0 < x && x < w - 1) {
        u16 window[9];
        for (int k = 0; k < 9; k++) window[k] = image[(y + k / 3 - 1) * w + x + k % 3 - 1];
        for (int i = 1; i < 9; i++) {
            int value = window[i], j = i;
            for (; j > 0 && window[j - 1] > value; j--) window[j] = window[j - 1];
            window[j] = value;
        }
        out[y * w + x] = window[4];
    }
}

KERNEL resize(const float *image, float *out, float step, int h, int w, int rows, int columns) {
    int x = X, y = Y;
    if (y < rows && x < columns) {
        float u = x * step, v = y * step;
        int x0 = u, y0 = v, x1 = min(x0 + 1, w - 1), y1 = min(y0 + 1, h - 1);
        float s = u - x0, t = v - y0;
        float upper = image[y0 * w + x0] * (1 - s) + image[y0 * w + x1] * s;
        float lower = image[y1 * w + x0] * (1 - s) + image[y1 * w + x1] * s;
        out[y * columns + x] = upper * (1 - t) + lower * t;
    }
}

KERNEL tone_map(const u16 *raw, const u8 *curve, u8 *out, int n) {
    int i = X;
    if (i < n) out[i] = curve[raw[i]];
}

KERNEL halve(const float *even, const float *odd, float *out, int h, int w) {
    int x = X, y = Y;
    if (y < h && x < w) out[y * w + x] = 0.5f * (even[2 * y * 2 * w + 2 * x] + odd[(2 * y + 1) * 2 * w + 2 * x + 1]);
}
