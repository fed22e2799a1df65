#include "tests/cuda/doubles/doubles.h"

#include <cuda.h>
#include <string.h>

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return FAILS() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    double_gpu gpus[DOUBLE_MAX_GPUS];
    REQUIRE(device < double_visible_gpus(gpus));
    memset(uuid->bytes, 0xcd, sizeof uuid->bytes);
    uuid->bytes[15] = (char)gpus[device].slice;
    return FAILS() ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
}
