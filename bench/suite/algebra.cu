#define GROUP 256
#define TILE 32
#define UNKNOWNS 24

KERNEL matrix_vector(const float *a, const float *x, float *y, int rows, int columns) {
    int i = X;
    if (i < rows) {
        float total = 0;
        for (int k = 0; k < columns; k++) total += a[i * columns + k] * x[k];
        y[i] = total;
    }
}

KERNEL dot(const double *x, const double *y, double *result, int n) {
    __shared__ double sums[GROUP];
    int t = threadIdx.x;
    double total = 0;
    for (int i = X; i < n; i += gridDim.x * blockDim.x) total += x[i] * y[i];
    sums[t] = total;
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (t < stride) sums[t] += sums[t + stride];
        __syncthreads();
    }
    if (t == 0) atomicAdd(result, sums[0]);
}

KERNEL tiled_transpose(const float *a, float *out, int h, int w) {
    __shared__ float tile[TILE][TILE + 1];
    int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    if (top + y < h && left + x < w) tile[y][x] = a[(top + y) * w + left + x];
    __syncthreads();
    if (left + y < w && top + x < h) out[(left + y) * h + top + x] = tile[x][y];
}

KERNEL compose(const float *a, const float *b, float *c, int count) {
    int n = X;
    if (n < count)
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++) {
                float total = 0;
                for (int k = 0; k < 4; k++) total += a[16 * n + 4 * i + k] * b[16 * n + 4 * k + j];
                c[16 * n + 4 * i + j] = total;
            }
}

KERNEL tridiagonal(const double *diagonal, const double *right, double *out, int n) {
    int system = X;
    if (system < n) {
        double c[UNKNOWNS], d[UNKNOWNS], x = 0;
        c[0] = -1 / diagonal[system], d[0] = right[system] / diagonal[system];
        for (int k = 1; k < UNKNOWNS; k++) {
            double pivot = diagonal[k * n + system] + c[k - 1];
            c[k] = -1 / pivot, d[k] = (right[k * n + system] + d[k - 1]) / pivot;
        }
        for (int k = UNKNOWNS - 1; k >= 0; k--) out[k * n + system] = x = d[k] - c[k] * x;
    }
}

#define BUTTERFLIES(T, name)                                                    \
    KERNEL name(const T *x, const T *twiddles, T *out, int span, int n) {       \
        int i = X, half = n / 2;                                                \
        if (i < half) {                                                         \
            int k = i % span;                                                   \
            T a = x[i], u = x[i + half], w = twiddles[k * (half / span)];       \
            T b = {u.x * w.x - u.y * w.y, u.x * w.y + u.y * w.x};               \
            out[2 * (i - k) + k] = {a.x + b.x, a.y + b.y};                      \
            out[2 * (i - k) + k + span] = {a.x - b.x, a.y - b.y};               \
        }                                                                       \
    }

BUTTERFLIES(float2, butterflies_complex64)
BUTTERFLIES(double2, butterflies_complex128)

KERNEL fir_filter(const short *signal, const float *taps, float *out, int n, int count) {
    int i = X;
    if (i < n) {
        float total = 0;
        for (int k = 0; k < count; k++) total += taps[k] * signal[i + k];
        out[i] = total;
    }
}
