#include "tests/cuda/doubles/doubles.h"

#include <cuda.h>
#include <string.h>

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0);
    return FAILS() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    double_gpu gpus[DOUBLE_MAX_GPUS];
    if (ordinal >= double_visible_gpus(gpus))
        return CUDA_ERROR_INVALID_DEVICE;
    *device = ordinal;
    return FAILS() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    double_gpu gpus[DOUBLE_MAX_GPUS];
    REQUIRE(device < double_visible_gpus(gpus));
    const bool is_slice = gpus[device].slice >= 0;
    memset(uuid->bytes, is_slice ? 0xcd : 0xab, sizeof uuid->bytes);
    uuid->bytes[15] = (char)(is_slice ? gpus[device].slice : gpus[device].number);
    return FAILS() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}
