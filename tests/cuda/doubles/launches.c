/* The runtime's launches. nvcc's start-up code registers each kernel by name, and the kernel of
 * that name in the emulated build runs in its place. */
#include "tests/cuda/doubles/doubles.h"
#include "tests/cuda/emulator/emulator.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KERNELS = 1024 };

typedef struct {
    const void *stub;
    const char *name;
} kernel;

static kernel kernels[MAX_KERNELS];
static int n_kernels;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): nvcc's own names. */
void **__cudaRegisterFatBinary(void *image)
{
    return image;
}

void __cudaRegisterFunction(void **image, const char *stub, const char *entry, const char *name)
{
    REQUIRE(image && entry && n_kernels < MAX_KERNELS);
    kernels[n_kernels++] = (kernel){stub, name};
}

#define IGNORED(name)                                                                              \
    void name(void)                                                                                \
    {                                                                                              \
    }
IGNORED(__cudaRegisterFatBinaryEnd)
IGNORED(__cudaUnregisterFatBinary)
IGNORED(__cudaInitModule)
/* Only <<<>>> calls these three, and the plug-in never uses that. */
IGNORED(__cudaPopCallConfiguration)
IGNORED(__cudaGetKernel)
IGNORED(__cudaLaunchKernel)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static const char *name_of(const void *stub)
{
    for (const kernel *k = kernels; k < kernels + n_kernels; k++)
        if (k->stub == stub)
            return k->name;
    double_violation(__func__, "a registered kernel");
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *function,
                                                          int threads, size_t shared_bytes)
{
    REQUIRE(name_of(function) && threads > 0 && shared_bytes == 0 && doubles.open_spans == 0);
    *blocks = 1024 / threads;
    return FAILS() ? cudaErrorUnknown : cudaSuccess;
}

/* What a kernel's operands come to. */
typedef struct {
    double bytes;
    const void *first;
    bool real;
} traffic;

/* Of a table, a kernel reads no more rows than it has rows of work. */
static void count(traffic *t, const sc_cuda_task *task, const sc_cuda_matrix *m, bool written)
{
    if (!m->rows)
        return;
    const int64_t size = sc_dtype_bytes(m->dtype), most = task->rows * task->cols;
    const bool looked_up = task->side[0].dtype == SC_INDEX && task->side[0].cols == 1;
    const int64_t elements = looked_up && m->rows * m->cols > most ? most : m->rows * m->cols;
    t->real &= double_touch(m->data, (size_t)(((m->rows - 1) * m->stride + m->cols) * size));
    t->bytes += (double)(elements * size) * (written && m->accumulate ? 2 : 1);
    t->first = t->first ? t->first : m->data;
}

/* The cache holds the operands of the last kernel, if they fit. */
static double time_of(const traffic *t)
{
    static const void *cached;
    const bool hit = t->first == cached && t->bytes <= DOUBLE_L2;
    cached = t->first ? t->first : cached;
    const char *setting = getenv("DOUBLE_SLOWDOWN");
    const double slowdown = setting ? strtod(setting, NULL) : 1;
    return DOUBLE_LAUNCH_S + slowdown * t->bytes / (hit ? DOUBLE_CACHE_RATE : DOUBLE_MEMORY_RATE);
}

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream)
{
    const char *name = name_of(function);
    const unsigned threads = block.x * block.y * block.z;
    REQUIRE(stream && !stream->queueing && shared_bytes == 0);
    REQUIRE(threads > 0 && threads <= SC_CUDA_MAX_THREADS);
    REQUIRE(grid.x > 0 && grid.x <= INT32_MAX && grid.y > 0 && grid.y <= 65535 && grid.z == 1);
    if (FAILS())
        return cudaErrorUnknown;

    const char *faulty = getenv("DOUBLE_FAULT");
    doubles.faulted = faulty && strstr(name, faulty);
    const sc_cuda_task *task = arguments[0];
    traffic t = {.real = true};
    for (int i = 0; i < SC_CUDA_OPERANDS; i++) {
        count(&t, task, &task->in[i], false);
        count(&t, task, &task->out[i], true);
        count(&t, task, &task->side[i], false);
    }
    stream->now_s +=
        double_work(time_of(&t)) + double_wait(strstr(name, "delay") ? task->a / 1e9 : 0);
    if (t.real && t.first) {
        sc_cuda_function *emulated = (sc_cuda_function *)dlsym(RTLD_DEFAULT, name);
        REQUIRE(emulated);
        emulator_launch(emulated, task, grid, block);
    }
    return cudaSuccess;
}
