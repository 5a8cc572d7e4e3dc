__constant__ int VELOCITY_X[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, VELOCITY_Y[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant__ float WEIGHTS[9] = {4 / 9.f, 1 / 9.f, 1 / 9.f, 1 / 9.f, 1 / 9.f, 1 / 36.f, 1 / 36.f, 1 / 36.f, 1 / 36.f};

KERNEL life(const u8 *board, u8 *out, int h, int w) {
    int x = X, y = Y;
    if (y < h && x < w) {
        int neighbours = -board[y * w + x];
        for (int dy = -1; dy < 2; dy++)
            for (int dx = -1; dx < 2; dx++) neighbours += board[(y + dy + h) % h * w + (x + dx + w) % w];
        out[y * w + x] = neighbours == 3 || (neighbours == 2 && board[y * w + x] == 1);
    }
}

KERNEL lattice_boltzmann(const float *old, float *next, float omega, int h, int w) {
    int x = X, y = Y;
    if (y < h && x < w) {
        float f[9], density = 0, ux = 0, uy = 0;
        for (int k = 0; k < 9; k++) {
            f[k] = old[(k * h + (y - VELOCITY_Y[k] + h) % h) * w + (x - VELOCITY_X[k] + w) % w];
            density += f[k], ux += f[k] * VELOCITY_X[k], uy += f[k] * VELOCITY_Y[k];
        }
        ux /= density, uy /= density;
        for (int k = 0; k < 9; k++) {
            float along = 3 * (VELOCITY_X[k] * ux + VELOCITY_Y[k] * uy);
            float balance = WEIGHTS[k] * density * (1 + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
            next[(k * h + y) * w + x] = f[k] + omega * (balance - f[k]);
        }
    }
}

KERNEL heat(const double *u, double *out, double rate, int n) {
    int k = X, j = Y, i = Z, at = (i * n + j) * n + k;
    if (0 < i && i < n - 1 && 0 < j && j < n - 1 && 0 < k && k < n - 1) {
        double around = u[at - n * n] + u[at + n * n] + u[at - n] + u[at + n] + u[at - 1] + u[at + 1];
        out[at] = u[at] + rate * (around - 6 * u[at]);
    }
}

__device__ float laplacian(const float *a, int y, int x, int h, int w) {
    return a[(y + h - 1) % h * w + x] + a[(y + 1) % h * w + x] + a[y * w + (x + w - 1) % w] + a[y * w + (x + 1) % w] -
           4 * a[y * w + x];
}

KERNEL gray_scott(const float *u, const float *v, float *next_u, float *next_v, float feed, float kill, int h, int w) {
    int x = X, y = Y, at = y * w + x;
    if (y < h && x < w) {
        float reaction = u[at] * v[at] * v[at];
        next_u[at] = u[at] + 0.16f * laplacian(u, y, x, h, w) - reaction + feed * (1 - u[at]);
        next_v[at] = v[at] + 0.08f * laplacian(v, y, x, h, w) + reaction - (feed + kill) * v[at];
    }
}

KERNEL advect(const float *dye, const float *velocity, float *out, float dt, int h, int w) {
    int x = X, y = Y;
    if (y < h && x < w) {
        float u = fminf(fmaxf(x - dt * velocity[2 * (y * w + x)], 0), w - 1.5f);
        float v = fminf(fmaxf(y - dt * velocity[2 * (y * w + x) + 1], 0), h - 1.5f);
        int j = floorf(u), i = floorf(v), at = i * w + j;
        float s = u - j, t = v - i;
        out[y * w + x] = (1 - t) * ((1 - s) * dye[at] + s * dye[at + 1]) + t * ((1 - s) * dye[at + w] + s * dye[at + w + 1]);
    }
}

KERNEL red_black(float *p, const float *source, int colour, int h, int w) {
    int x = X, y = Y, at = y * w + x;
    if (0 < y && y < h - 1 && 0 < x && x < w - 1 && (x + y) % 2 == colour)
        p[at] = 0.25f * (p[at - w] + p[at + w] + p[at - 1] + p[at + 1] - source[at]);
}
