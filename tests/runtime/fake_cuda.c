// Stands in for CUDA's driver, over lavapipe, so that the exchange of arrays is tested with no GPU.
//
// Its addresses are the host's. As in CUDA, a copy is only queued, and happens at the next wait.
// Lavapipe is GPU 1, with the UUID in FAKE_UUID. GPU 0 is another, which has only the address `on_other_gpu`.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct side { size_t x, y; int kind; void *host; char *address; void *array; size_t pitch; };
struct copy { struct side from, to; size_t width, height; };
struct external { int kind; union { int file; void *pointers[2]; }; uint64_t size; };
// Lavapipe begins an exported file with this.
struct header { size_t size, offset; };

void *on_other_gpu;
size_t copied_bytes, mappings;
static struct copy queued[64];
static int count;

int cuInit(unsigned flags) { return 0; }
int cuGetErrorString(int status, const char **text) { *text = "the fake driver refused"; return 0; }
int cuDeviceGetCount(int *gpus) { *gpus = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int length, int device) { snprintf(name, length, "Fake %d", device); return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = queued; return 0; }
int cuCtxPushCurrent_v2(void *context) { return 0; }
int cuCtxPopCurrent_v2(void **context) { return 0; }
int cuPointerGetAttribute(int *ordinal, int attribute, void *address) { *ordinal = address != on_other_gpu; return 0; }
int cuMemFree_v2(void *address) { return 0; }

int cuDeviceGetUuid(unsigned char *uuid, int device) {
    memset(uuid, 0xff, 16);
    for (int i = 0; device && i < 16; i++) sscanf(getenv("FAKE_UUID") + 2 * i, "%2hhx", uuid + i);
    return 0;
}

int cuImportExternalMemory(struct header **memory, const struct external *described) {
    *memory = mmap(0, lseek(described->file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, described->file, 0);
    mappings++;
    return close(described->file);
}

int cuExternalMemoryGetMappedBuffer(char **address, struct header *memory, const void *described) {
    *address = (char *)memory + memory->offset;
    return 0;
}

int cuDestroyExternalMemory(struct header *memory) {
    mappings--;
    return munmap(memory, memory->size);
}

int cuMemcpy2DAsync_v2(const struct copy *copy, void *stream) {
    queued[count++] = *copy;
    return 0;
}

int cuMemcpyAsync(char *to, char *from, size_t bytes, void *stream) {
    return cuMemcpy2DAsync_v2(&(struct copy){{.address = from}, {.address = to}, bytes, 1}, stream);
}

int cuCtxSynchronize(void) {
    for (struct copy *copy = queued; copy < queued + count; copy++) {
        copied_bytes += copy->width * copy->height;
        for (size_t row = 0; row < copy->height; row++)
            memmove(copy->to.address + row * copy->to.pitch, copy->from.address + row * copy->from.pitch, copy->width);
    }
    count = 0;
    return 0;
}
