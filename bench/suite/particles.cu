#define GROUP 128

KERNEL bounce(float *position, float *velocity, float dt, int n) {
    int i = X;
    if (i < n) {
        velocity[3 * i + 2] -= 9.81f * dt;
        for (int at = 3 * i, axis = 0; axis < 3; axis++) {
            float p = position[at + axis] + dt * velocity[at + axis];
            if (p < 0 || p > 1) {
                velocity[at + axis] *= -0.9f;
                p = fminf(fmaxf(p, 0), 1);
            }
            position[at + axis] = p;
        }
    }
}

struct Particle {
    float x, y, vx, vy;
    int age;
};

KERNEL drift(Particle *particles, float dt, int n) {
    int i = X;
    if (i < n) {
        Particle &p = particles[i];
        p.x += p.vx * dt, p.y += p.vy * dt, p.age += 1;
    }
}

KERNEL deposit(const float *x, const float *y, const float *charge, float *grid, int n, int w) {
    int p = X;
    if (p < n) {
        int j = x[p], i = y[p];
        float s = x[p] - j, t = y[p] - i;
        atomicAdd(&grid[i * w + j], charge[p] * (1 - s) * (1 - t));
        atomicAdd(&grid[i * w + j + 1], charge[p] * s * (1 - t));
        atomicAdd(&grid[(i + 1) * w + j], charge[p] * (1 - s) * t);
        atomicAdd(&grid[(i + 1) * w + j + 1], charge[p] * s * t);
    }
}

KERNEL lennard_jones(const float *atoms, float *energy, int n) {
    __shared__ float tile[GROUP][3];
    int i = X, t = threadIdx.x;
    float x = atoms[3 * i], y = atoms[3 * i + 1], z = atoms[3 * i + 2], total = 0;
    for (int start = 0; start < n; start += GROUP) {
        for (int axis = 0; axis < 3; axis++) tile[t][axis] = atoms[3 * (start + t) + axis];
        __syncthreads();
        for (int j = 0; j < GROUP; j++) {
            float dx = tile[j][0] - x, dy = tile[j][1] - y, dz = tile[j][2] - z, squared = dx * dx + dy * dy + dz * dz;
            if (0 < squared && squared < 6.25f) {
                float inverse = 1 / (squared * squared * squared + 0.5f);
                total += 4 * inverse * (inverse - 1);
            }
        }
        __syncthreads();
    }
    energy[i] = total;
}

KERNEL trace(const float *spheres, float *image, int count, int h, int w) {
    int column = X, row = Y;
    if (row < h && column < w) {
        float dx = (float)(2 * column - w) / w, dy = (float)(2 * row - h) / w, norm = sqrtf(dx * dx + dy * dy + 1);
        float dz = 1 / norm, nearest = 1e9f;
        dx /= norm, dy /= norm;
        int hit = -1;
        for (int k = 0; k < count; k++) {
            float cx = spheres[4 * k], cy = spheres[4 * k + 1], cz = spheres[4 * k + 2], radius = spheres[4 * k + 3];
            float along = cx * dx + cy * dy + cz * dz;
            float gap = along * along - (cx * cx + cy * cy + cz * cz) + radius * radius;
            if (gap > 0) {
                float distance = along - sqrtf(gap);
                if (0 < distance && distance < nearest) nearest = distance, hit = k;
            }
        }
        image[row * w + column] = hit < 0 ? 0 : fmaxf(0.1f, (spheres[4 * hit + 1] - nearest * dy) / spheres[4 * hit + 3]);
    }
}

__device__ float scene(float x, float y, float z) {
    float ring = sqrtf(x * x + z * z) - 1;
    return fminf(sqrtf(ring * ring + y * y) - 0.3f, y + 0.8f + 0.1f * sinf(3 * x) * cosf(3 * z));
}

KERNEL march(float *depth, int h, int w) {
    int column = X, row = Y;
    if (row < h && column < w) {
        float dx = (float)column / w - 0.5f, dy = 0.1f - (float)row / w, t = 0;
        for (int step = 0; step < 64; step++) {
            float distance = scene(t * dx, 0.7f + t * dy, 0.8f * t - 3);
            if (distance < 0.001f || t > 20) break;
            t += distance;
        }
        depth[row * w + column] = t;
    }
}

__device__ float xorshift(u32 &state) {
    state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return (float)(state >> 8) / 16777216;
}

KERNEL darts(const u32 *seeds, int throws, u64 *hits, int n, int bins) {
    int i = X;
    if (i < n) {
        u32 state = seeds[i];
        int inside = 0;
        for (int k = 0; k < throws; k++) {
            float x = xorshift(state), y = xorshift(state);
            if (x * x + y * y <= 1) inside++;
        }
        atomicAdd(&hits[i % bins], (u64)inside);
    }
}

KERNEL asian_option(const u32 *seeds, int days, float drift, float volatility, float *payoff, int n) {
    int i = X;
    if (i < n) {
        u32 state = seeds[i];
        float price = 100, total = 0;
        for (int day = 0; day < days; day++) {
            float a = xorshift(state), b = xorshift(state);
            float normal = sqrtf(-2 * logf(1 - a)) * cosf(6.2831853f * b);
            price *= expf(drift + volatility * normal);
            total += price;
        }
        payoff[i] = fmaxf(total / days - 100, 0);
    }
}
