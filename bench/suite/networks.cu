#include <cuda_fp16.h>
#define GROUP 256
#define LOWEST __int_as_float(0xff800000)

KERNEL softmax(const float *x, float *out, int n) {
    __shared__ float shared[GROUP];
    int row = blockIdx.x, t = threadIdx.x;
    float largest = LOWEST, total = 0;
    for (int j = t; j < n; j += GROUP) largest = fmaxf(largest, x[row * n + j]);
    shared[t] = largest;
    __syncthreads();
    for (int stride = GROUP / 2; stride > 0; stride /= 2) {
        if (t < stride) shared[t] = fmaxf(shared[t], shared[t + stride]);
        __syncthreads();
    }
    largest = shared[0];
    __syncthreads();
    for (int j = t; j < n; j += GROUP) total += expf(x[row * n + j] - largest);
    shared[t] = total;
    __syncthreads();
    for (int stride = GROUP / 2; stride > 0; stride /= 2) {
        if (t < stride) shared[t] += shared[t + stride];
        __syncthreads();
    }
    for (int j = t; j < n; j += GROUP) out[row * n + j] = expf(x[row * n + j] - largest) / shared[0];
}

KERNEL layer_norm(const float *x, const float *gain, const float *bias, float *out, int rows, int n) {
    int i = X;
    if (i < rows) {
        float mean = 0, variance = 0;
        for (int j = 0; j < n; j++) mean += x[i * n + j];
        mean /= n;
        for (int j = 0; j < n; j++) variance += (x[i * n + j] - mean) * (x[i * n + j] - mean);
        float scale = 1 / sqrtf(variance / n + 1e-5f);
        for (int j = 0; j < n; j++) out[i * n + j] = (x[i * n + j] - mean) * scale * gain[j] + bias[j];
    }
}

KERNEL convolve(const float *x, const float *weights, float *out, int features, int channels, int n, int size) {
    int column = X, row = Y, feature = Z, side = n + size - 1;
    if (feature < features && row < n && column < n) {
        float total = 0;
        for (int channel = 0; channel < channels; channel++)
            for (int i = 0; i < size; i++)
                for (int j = 0; j < size; j++)
                    total += x[(channel * side + row + i) * side + column + j] *
                             weights[((feature * channels + channel) * size + i) * size + j];
        out[(feature * n + row) * n + column] = fmaxf(total, 0);
    }
}

KERNEL gelu(const __half *x, const __half *bias, __half *out, int n, int width) {
    int i = X;
    if (i < n) {
        float v = __half2float(x[i]) + __half2float(bias[i % width]);
        out[i] = __float2half(0.5f * v * (1 + tanhf(0.7978846f * (v + 0.044715f * v * v * v))));
    }
}

KERNEL max_pool(const float *x, float *out, int planes, int h, int w) {
    int i = X;
    if (i < planes * h * w) {
        int plane = i / (h * w), row = i / w % h, column = i % w;
        float best = LOWEST;
        for (int dy = 0; dy < 2; dy++)
            for (int dx = 0; dx < 2; dx++) best = fmaxf(best, x[(plane * 2 * h + 2 * row + dy) * 2 * w + 2 * column + dx]);
        out[i] = best;
    }
}

KERNEL quantised_layer(const signed char *x, const signed char *weights, signed char *out, int rows, int columns, int n) {
    int j = X, i = Y;
    if (i < rows && j < columns) {
        int total = 0;
        for (int k = 0; k < n; k++) total += x[i * n + k] * weights[j * n + k];
        out[i * columns + j] = min(max(total >> 10, -128), 127);
    }
}

KERNEL embed(const i64 *tokens, const float *table, float *out, int n, int width) {
    int j = X, i = Y;
    if (i < n && j < width) out[i * width + j] = table[tokens[i] * width + j];
}

KERNEL nearest_centre(const float *points, const float *centres, int *labels, int n, int count, int width) {
    int i = X;
    if (i < n) {
        float best = -LOWEST;
        int label = 0;
        for (int c = 0; c < count; c++) {
            float distance = 0;
            for (int k = 0; k < width; k++) {
                float difference = points[i * width + k] - centres[c * width + k];
                distance += difference * difference;
            }
            if (distance < best) best = distance, label = c;
        }
        labels[i] = label;
    }
}
