#include "kernels/cuda/power.h"

#include "base/alloc.h"
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/launch.h"

/* These follow nvml.h, as those of nvml.c do. */
enum { NO_PERMISSION = 4, NO_FUNCTION = 13 };
typedef struct nvmlDevice_st *handle;

struct sc_counter {
    sc_device *device;
    handle gpu;
    int (*energy)(handle gpu, unsigned long long *millijoules);
    int (*memory_clocks)(handle gpu, unsigned *count, unsigned *megahertz);
    int (*core_clocks)(handle gpu, unsigned memory_megahertz, unsigned *count, unsigned *megahertz);
    int (*lock)(handle gpu, unsigned least_megahertz, unsigned most_megahertz);
    int (*reset)(handle gpu);
};

static sc_status open_counter(sc_device *device, const sc_device_info *info, sc_counter **out,
                              sc_error *err)
{
    const sc_nvml *nvml = device->nvml;
    if (!nvml)
        return sc_fail(err, SC_ERR_INPUT,
                       "NVML (libnvidia-ml.so.1) is missing or does not know this GPU; a container "
                       "needs the driver capability 'utility'");
    if (strncmp(info->uuid, "MIG-", 4) == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "a MIG slice shares its GPU's energy counter and clock; use a whole GPU");
    *out = sc_alloc(1, sizeof **out);
    **out = (sc_counter){device,
                         sc_nvml_gpu(nvml),
                         sc_nvml_function(nvml, "nvmlDeviceGetTotalEnergyConsumption"),
                         sc_nvml_function(nvml, "nvmlDeviceGetSupportedMemoryClocks"),
                         sc_nvml_function(nvml, "nvmlDeviceGetSupportedGraphicsClocks"),
                         sc_nvml_function(nvml, "nvmlDeviceSetGpuLockedClocks"),
                         sc_nvml_function(nvml, "nvmlDeviceResetGpuLockedClocks")};
    return SC_OK;
}

static void close_counter(sc_counter *counter)
{
    free(counter);
}

static sc_status read_counter(sc_counter *c, double *energy_j, sc_error *err)
{
    unsigned long long millijoules;
    const int fault = c->energy ? c->energy(c->gpu, &millijoules) : NO_FUNCTION;
    if (fault)
        return sc_fail(err, SC_ERR_RUN,
                       "NVML gives no energy for the %s (error %d); that takes Volta or later",
                       c->device->properties.name, fault);
    *energy_j = (double)millijoules / 1e3;
    return SC_OK;
}

/* A stage that waits in NCCL's receive has a kernel spinning, too. */
static sc_status wait_spinning(sc_counter *c, double duration_s, sc_error *err)
{
    return sc_cuda_queue_delay(c->device, duration_s, c->device->stream.handle, err);
}

/* Zeus's client sets the power limit back to the default, and clocks that were chosen under another
 * limit would then neither take the times nor save the joules that were measured. */
static sc_status check_power_limit(const sc_counter *c, sc_error *err)
{
    const sc_nvml *nvml = c->device->nvml;
    int (*limit)(handle, unsigned *) = sc_nvml_function(nvml, "nvmlDeviceGetPowerManagementLimit");
    int (*usual)(handle, unsigned *) =
        sc_nvml_function(nvml, "nvmlDeviceGetPowerManagementDefaultLimit");
    unsigned limit_mw, usual_mw;
    if (!limit || !usual || limit(c->gpu, &limit_mw) || usual(c->gpu, &usual_mw) ||
        limit_mw == usual_mw)
        return SC_OK;
    return sc_fail(err, SC_ERR_INPUT,
                   "the GPU's power limit is %g W, and Zeus's client would reset it to %g W; run "
                   "'nvidia-smi --power-limit=%g' first, or leave the clocks alone",
                   limit_mw / 1e3, usual_mw / 1e3, usual_mw / 1e3);
}

/* Those that go with the highest memory clock. */
static sc_status list_clocks(sc_counter *c, int *mhz, int *count, sc_error *err)
{
    SC_TRY(check_power_limit(c, err));
    unsigned found[SC_MAX_DEVICE_CLOCKS], n = SC_MAX_DEVICE_CLOCKS, memory_mhz = 0;
    int fault =
        c->memory_clocks && c->core_clocks ? c->memory_clocks(c->gpu, &n, found) : NO_FUNCTION;
    for (unsigned i = 0; !fault && i < n; i++)
        memory_mhz = found[i] > memory_mhz ? found[i] : memory_mhz;
    n = SC_MAX_DEVICE_CLOCKS;
    if (!fault)
        fault = c->core_clocks(c->gpu, memory_mhz, &n, found);
    if (fault || n == 0)
        return sc_fail(err, SC_ERR_INPUT, "NVML lists no clocks for the %s (error %d)",
                       c->device->properties.name, fault);
    for (*count = 0; *count < (int)n; ++*count)
        mhz[*count] = (int)found[*count];
    return SC_OK;
}

static sc_status lock_clock(sc_counter *c, int mhz, sc_error *err)
{
    const int fault = !c->lock || !c->reset ? NO_FUNCTION
                      : mhz                 ? c->lock(c->gpu, (unsigned)mhz, (unsigned)mhz)
                                            : c->reset(c->gpu);
    if (fault == NO_PERMISSION)
        return sc_fail(err, SC_ERR_INPUT,
                       "there is no permission to lock GPU clocks; run as root, and give a "
                       "container --cap-add SYS_ADMIN");
    return fault ? sc_fail(err, SC_ERR_RUN, "NVML cannot lock the %s at %d MHz (error %d)",
                           c->device->properties.name, mhz, fault)
                 : SC_OK;
}

const sc_meter_api sc_cuda_meter = {.open = open_counter,
                                    .close = close_counter,
                                    .read = read_counter,
                                    .wait = wait_spinning,
                                    .list_clocks = list_clocks,
                                    .lock = lock_clock};
