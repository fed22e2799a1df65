/* GPU n runs at 1000 + n MHz, which shows whose readings a rank took. If the toolkit has nvml.h,
 * these are compiled against it. */
#include "tests/cuda/doubles/doubles.h"

#include <stdlib.h>
#include <string.h>

#if __has_include(<nvml.h>)
#include <nvml.h>
#else
typedef enum { NVML_SUCCESS = 0, NVML_ERROR_NOT_SUPPORTED = 3 } nvmlReturn_t;
typedef enum { NVML_CLOCK_SM = 1 } nvmlClockType_t;
typedef struct nvmlDevice_st *nvmlDevice_t;
#endif

#define RESULT (FAILS() ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS)

struct nvmlDevice_st {
    char unused;
};

static struct nvmlDevice_st gpus[DOUBLE_MAX_GPUS];
static void *session;

nvmlReturn_t nvmlInit_v2(void)
{
    if (FAILS())
        return NVML_ERROR_NOT_SUPPORTED;
    session = double_handle(1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void)
{
    double_drop(session);
    session = NULL;
    return RESULT;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device)
{
    REQUIRE(session && strncmp(uuid, "GPU-abababab-abab-abab-abab-ababababab", 38) == 0);
    *device = &gpus[strtol(uuid + 38, NULL, 16)];
    return RESULT;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, nvmlDevice_t *device)
{
    REQUIRE(session);
    *device = &gpus[strtol(bus_id + 5, NULL, 16)];
    return RESULT;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *milliwatts)
{
    REQUIRE(session && device);
    *milliwatts = 300000;
    return RESULT;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *megahertz)
{
    REQUIRE(session && type == NVML_CLOCK_SM);
    *megahertz = 1000 + (unsigned)(device - gpus);
    return RESULT;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *bits)
{
    REQUIRE(session && device);
    *bits = 4; /* the software power cap */
    return RESULT;
}
