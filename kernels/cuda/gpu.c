#include "kernels/cuda/gpu.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { OLDEST_CAPABILITY = CUDART_VERSION < 13000 ? 70 : 80 };

static sc_status count_gpus(int *count, int *driver, sc_error *err)
{
    SC_TRY(SC_CUDA(cudaDriverGetVersion(driver), err));
    const cudaError_t result = cudaGetDeviceCount(count);
    if (*driver == 0 || result == cudaErrorStubLibrary)
        return sc_fail(err, SC_ERR_INPUT,
                       "there is no working NVIDIA driver; run on a GPU node, with the toolkit's "
                       "stubs folder off LD_LIBRARY_PATH");
    if (result == cudaErrorInsufficientDriver)
        return sc_fail(
            err, SC_ERR_INPUT,
            "the NVIDIA driver supports CUDA %d.%d, and this build needs CUDA %d; update "
            "the driver, or build with an older toolkit",
            *driver / 1000, *driver % 1000 / 10, CUDART_VERSION / 1000);
    if (result != cudaErrorNoDevice && (result != cudaSuccess || *count > 0))
        return sc_cuda_check(result, "cudaGetDeviceCount", err);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"); /* Only CUDA can interpret it. */
    if (visible)
        return sc_fail(err, SC_ERR_INPUT,
                       "no GPU is visible with CUDA_VISIBLE_DEVICES='%.200s'; unset it, or ask the "
                       "scheduler for GPUs",
                       visible);
    return sc_fail(err, SC_ERR_INPUT,
                   "the NVIDIA driver sees no GPU; ask the scheduler or the container for one");
}

/* The runtime may give a MIG slice the UUID of its whole GPU. The driver gives its own. */
static sc_status identify_slice(int index, cudaUUID_t *uuid, sc_error *err)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*get_device)(int *, int) = driver ? dlsym(driver, "cuDeviceGet") : NULL;
    int (*get_uuid)(cudaUUID_t *, int) = driver ? dlsym(driver, "cuDeviceGetUuid_v2") : NULL;
    int handle;
    const bool found =
        get_device && get_uuid && get_device(&handle, index) == 0 && get_uuid(uuid, handle) == 0;
    if (driver)
        dlclose(driver);
    return found ? SC_OK
                 : sc_fail(err, SC_ERR_RUN,
                           "cuDeviceGetUuid_v2 failed for a MIG slice; update "
                           "the NVIDIA driver");
}

/* As nvidia-smi writes it. */
static sc_status identify(const sc_device *device, sc_device_info *info, sc_error *err)
{
    const bool slice = strstr(device->properties.name, "MIG") != NULL;
    cudaUUID_t uuid = device->properties.uuid;
    if (slice)
        SC_TRY(identify_slice(device->index, &uuid, err));
    SC_CUDA_NOTE(info->uuid, "%s", slice ? "MIG" : "GPU");
    for (int i = 0; i < 16; i++) {
        const bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        SC_CUDA_NOTE(info->uuid, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return SC_OK;
}

sc_status sc_cuda_choose(const sc_device_request *request, sc_device *device, sc_device_info *info,
                         sc_error *err)
{
    int count = 0, driver = 0, runtime = 0, clock_khz = 0;
    SC_TRY(count_gpus(&count, &driver, err));
    if (request->gpu_index >= count)
        return sc_fail(err, SC_ERR_INPUT,
                       "--gpu-index %d is beyond the %d GPU%s that this rank sees; count from 0",
                       request->gpu_index, count, count > 1 ? "s" : "");
    /* Slurm may show a rank its own GPU, a few or all. Too few show up as ranks with one UUID. */
    device->index = request->gpu_index >= 0 ? request->gpu_index : request->local_rank % count;

    const struct cudaDeviceProp *gpu = &device->properties;
    SC_TRY(SC_CUDA(cudaGetDeviceProperties(&device->properties, device->index), err));
    device->capability = 10 * gpu->major + gpu->minor;
    if (device->capability < OLDEST_CAPABILITY)
        return sc_fail(err, SC_ERR_INPUT, "the %s is sm_%d, and this build needs sm_%d; %s",
                       gpu->name, device->capability, OLDEST_CAPABILITY,
                       device->capability >= 70 ? "build with CUDA 12" : "use a newer GPU");
    SC_TRY(SC_CUDA(cudaSetDevice(device->index), err));
    SC_TRY(SC_CUDA(cudaRuntimeGetVersion(&runtime), err));
    SC_TRY(SC_CUDA(cudaDeviceGetAttribute(&clock_khz, cudaDevAttrClockRate, device->index), err));
    SC_TRY(
        SC_CUDA(cudaDeviceGetPCIBusId(device->bus_id, sizeof device->bus_id, device->index), err));
    device->clock_hz = 1e3 * clock_khz;

    snprintf(info->name, sizeof info->name, "%.127s", gpu->name);
    snprintf(info->libraries, sizeof info->libraries, "CUDA %d.%d; driver for CUDA %d.%d",
             runtime / 1000, runtime % 1000 / 10, driver / 1000, driver % 1000 / 10);
    info->memory_bytes = (int64_t)gpu->totalGlobalMem;
    info->default_precision = device->capability >= 80 ? SC_BF16 : SC_FP16;
    info->synthetic = strstr(gpu->name, "mock GPU") != NULL;
    return identify(device, info, err);
}

sc_status sc_cuda_used_bytes(int64_t *out, sc_error *err)
{
    size_t unused = 0, total = 0;
    SC_TRY(SC_CUDA(cudaMemGetInfo(&unused, &total), err));
    *out = (int64_t)(total - unused);
    return SC_OK;
}

sc_status sc_cuda_report_late(sc_device *device, sc_error *err)
{
    if (!device->late.message[0])
        return SC_OK;
    *err = device->late;
    device->late.message[0] = '\0';
    return SC_ERR_RUN;
}

sc_status sc_cuda_allocate(sc_device *device, int64_t bytes, void **out, sc_error *err)
{
    void *buffer = NULL;
    *out = NULL;
    SC_TRY(sc_cuda_report_late(device, err));
    SC_TRY(SC_CUDA(cudaMalloc(&buffer, (size_t)bytes), err));
    *out = buffer;
    return SC_OK;
}

void sc_cuda_release(sc_device *device, void *buffer)
{
    if (buffer && !device->hung)
        SC_CUDA(cudaFree(buffer), &device->late);
}

sc_status sc_cuda_stream_open(sc_cuda_stream *stream, bool urgent, sc_error *err)
{
    int lowest = 0, highest = 0;
    SC_TRY(SC_CUDA(cudaDeviceGetStreamPriorityRange(&lowest, &highest), err));
    SC_TRY(SC_CUDA(cudaStreamCreateWithPriority(&stream->handle, cudaStreamNonBlocking,
                                                urgent ? highest : lowest),
                   err));
    SC_TRY(SC_CUDA(cudaEventCreate(&stream->started), err));
    return SC_CUDA(cudaEventCreate(&stream->ended), err);
}

void sc_cuda_stream_close(sc_device *device, sc_cuda_stream *stream)
{
    if (stream->ended)
        SC_CUDA(cudaEventDestroy(stream->ended), &device->late);
    if (stream->started)
        SC_CUDA(cudaEventDestroy(stream->started), &device->late);
    if (stream->handle)
        SC_CUDA(cudaStreamDestroy(stream->handle), &device->late);
}

sc_status sc_cuda_stream_poll(const sc_cuda_stream *stream, bool *done, double *elapsed_s,
                              sc_error *err)
{
    float elapsed_ms = 0;
    SC_TRY(sc_cuda_has_happened(stream->ended, done, err));
    if (*done)
        SC_TRY(SC_CUDA(cudaEventElapsedTime(&elapsed_ms, stream->started, stream->ended), err));
    *elapsed_s = 1e-3 * elapsed_ms;
    return SC_OK;
}
