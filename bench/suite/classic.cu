#define TILE 16
#define GROUP 256
#define ESCAPE_TURNS 256

KERNEL saxpy(float a, const float *x, float *y, int n) {
    int i = X;
    if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL stencil(const float *a, float *out, int rows, int columns) {
    int j = X, i = Y, at = i * columns + j;
    if (0 < i && i < rows - 1 && 0 < j && j < columns - 1)
        out[at] = 0.2f * (a[at] + a[at - columns] + a[at + columns] + a[at - 1] + a[at + 1]);
}

KERNEL transpose(const float *a, float *out, int rows, int columns) {
    int j = X, i = Y;
    if (i < rows && j < columns) out[j * rows + i] = a[i * columns + j];
}

KERNEL naive_product(const float *a, const float *b, float *c, int n) {
    int j = X, i = Y;
    if (i < n && j < n) {
        float total = 0;
        for (int k = 0; k < n; k++) total += a[i * n + k] * b[k * n + j];
        c[i * n + j] = total;
    }
}

KERNEL tiled_product(const float *a, const float *b, float *c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, j = X, i = Y;
    float total = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = i < n && start + x < n ? a[i * n + start + x] : 0;
        right[y][x] = start + y < n && j < n ? b[(start + y) * n + j] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) total += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (i < n && j < n) c[i * n + j] = total;
}

KERNEL tree_reduction(const float *x, float *partial, int n) {
    __shared__ float sums[GROUP];
    int t = threadIdx.x, i = X;
    sums[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int stride = GROUP / 2; stride > 0; stride /= 2) {
        if (t < stride) sums[t] += sums[t + stride];
        __syncthreads();
    }
    if (t == 0) partial[blockIdx.x] = sums[0];
}

KERNEL subgroup_reduction(const float *x, float *partial, int n) {
    int i = X;
    float total = i < n ? x[i] : 0;
    for (int distance = 16; distance > 0; distance /= 2) total += __shfl_down_sync(0xffffffff, total, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(&partial[blockIdx.x], total);
}

KERNEL scan(const float *x, float *out, int n) {
    __shared__ float sums[GROUP];
    int t = threadIdx.x, i = X;
    sums[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int distance = 1; distance < GROUP; distance *= 2) {
        float before = t >= distance ? sums[t - distance] : 0;
        __syncthreads();
        sums[t] += before;
        __syncthreads();
    }
    if (i < n) out[i] = sums[t];
}

KERNEL histogram(const int *values, int *bins, int n) {
    int i = X;
    if (i < n) atomicAdd(&bins[values[i]], 1);
}

KERNEL sparse_product(const int *starts, const int *columns, const float *values, const float *x,
                                          float *y, int rows) {
    int row = X;
    if (row < rows) {
        float total = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++) total += values[k] * x[columns[k]];
        y[row] = total;
    }
}

KERNEL mandelbrot(float step, int *counts, int rows, int columns) {
    int j = X, i = Y;
    if (i < rows && j < columns) {
        float re = j * step - 2, im = i * step - 1.25f, x = 0, y = 0;
        int turns = 0;
        while (turns < ESCAPE_TURNS && x * x + y * y <= 4) {
            float next = x * x - y * y + re;
            y = 2 * x * y + im;
            x = next;
            turns++;
        }
        counts[i * columns + j] = turns;
    }
}

KERNEL n_body(const float *bodies, float *forces, int n) {
    int i = X;
    if (i < n) {
        float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2], fx = 0, fy = 0, fz = 0;
        for (int j = 0; j < n; j++) {
            float dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
            float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = bodies[4 * j + 3] * inverse * inverse * inverse;
            fx += dx * pull, fy += dy * pull, fz += dz * pull;
        }
        forces[3 * i] = fx, forces[3 * i + 1] = fy, forces[3 * i + 2] = fz;
    }
}

template <class T> __device__ T normal_cdf(T d) {
    T k = 1 / (1 + 0.2316419f * abs(d));
    T series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    T tail = 0.3989422804f * exp(-0.5f * d * d) * series;
    return d > 0 ? 1 - tail : tail;
}

#define BLACK_SCHOLES(T, name)                                                                                       \
    KERNEL name(const T *price, const T *strike, const T *years, T rate, T volatility, T *call,  \
                                    T *put, int n) {                                                                 \
        int i = X;                                                                                                   \
        if (i < n) {                                                                                                 \
            T s = price[i], x = strike[i], t = years[i], spread = volatility * sqrt(t);                              \
            T d = (log(s / x) + (rate + 0.5f * volatility * volatility) * t) / spread;                               \
            T first = normal_cdf(d), second = normal_cdf(d - spread), discounted = x * exp(-rate * t);               \
            call[i] = s * first - discounted * second;                                                               \
            put[i] = discounted * (1 - second) - s * (1 - first);                                                    \
        }                                                                                                            \
    }

BLACK_SCHOLES(float, black_scholes_float32)
BLACK_SCHOLES(double, black_scholes_float64)
