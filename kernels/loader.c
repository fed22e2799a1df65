#include "kernels/loader.h"

#include "base/alloc.h"
#include "base/path.h"
#include "kernels/cpu/cpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* CUDA_VISIBLE_DEVICES would not do: where a control group confines each task, the numbers start
 * from 0 in all of them. The prototypes are those of cuda.h, and each gives 0 for success. */
sc_id sc_engine_visible_gpus(void)
{
    sc_id hash = SC_HASH_START;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!driver)
        return hash;
    int (*start_up)(unsigned flags) = dlsym(driver, "cuInit");
    int (*get_device)(int *device, int index) = dlsym(driver, "cuDeviceGet");
    int (*get_uuid)(char *uuid, int device) = dlsym(driver, "cuDeviceGetUuid_v2");
    char uuid[16];
    if (start_up && get_device && get_uuid && start_up(0) == 0)
        for (int i = 0, device; get_device(&device, i) == 0 && get_uuid(uuid, device) == 0; i++)
            hash = sc_hash_bytes(hash, uuid, sizeof uuid);
    dlclose(driver);
    return hash;
}

static sc_status open_backend(const sc_backend *backend, const sc_device_request *request,
                              sc_engine *engine, sc_error *err)
{
    SC_TRY(backend->device.open(request, &engine->device, &engine->info, err));
    engine->backend = backend;
    return SC_OK;
}

static sc_status open_plugin(const char *path, const sc_device_request *request, sc_engine *engine,
                             sc_error *err)
{
    /* Vendors' libraries leave threads and exit handlers behind, so they stay mapped. */
    engine->plugin = dlopen(path, RTLD_NOW | RTLD_NODELETE);
    if (!engine->plugin)
        return sc_fail(err, SC_ERR_INPUT,
                       "cannot load the plug-in: %s; put its libraries on LD_LIBRARY_PATH",
                       dlerror());
    const sc_backend *backend = dlsym(engine->plugin, "sc_backend_entry");
    if (!backend || backend->abi != SC_BACKEND_ABI)
        return sc_fail(err, SC_ERR_INPUT, "%s is no plug-in of this stagecut; build both again",
                       path);
    return open_backend(backend, request, engine, err);
}

/* Loading the plug-in costs 0.2 s and 200 MB, which a machine without a driver is spared. */
static sc_status open_with_driver(const char *path, const sc_device_request *request,
                                  sc_engine *engine, sc_error *err)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!driver)
        return sc_fail(err, SC_ERR_INPUT,
                       "there is no NVIDIA driver (libcuda.so.1); run on a GPU node, or give "
                       "--device cpu");
    dlclose(driver);
    return open_plugin(path, request, engine, err);
}

static sc_status open_cuda(const sc_device_request *request, sc_engine *engine, sc_error *err)
{
    static const char *const places[] = {"libstagecut-cuda.so",
                                         "../lib/stagecut/libstagecut-cuda.so"};
    for (int i = 0; i < SC_COUNT(places); i++) {
        char *path = sc_path_beside_program(places[i]);
        const bool found = access(path, F_OK) == 0;
        const sc_status status = found ? open_with_driver(path, request, engine, err) : SC_OK;
        free(path);
        if (found)
            return status;
    }
    return sc_fail(err, SC_ERR_INPUT,
                   "this build has no CUDA plug-in (%s); build again with nvcc on the PATH",
                   places[0]);
}

static sc_status open_any(const sc_device_request *request, sc_engine *engine, sc_error *err)
{
    const sc_status status = open_cuda(request, engine, err);
    if (status == SC_OK)
        snprintf(engine->choice, sizeof engine->choice, "using CUDA, since a GPU was found");
    if (status != SC_ERR_INPUT)
        return status;
    sc_engine_close(engine);
    snprintf(engine->choice, sizeof engine->choice, "using the CPU: %.*s",
             (int)strcspn(err->message, ";") % 400, err->message);
    return open_backend(&sc_cpu_backend, request, engine, err);
}

sc_status sc_engine_open(const char *name, const sc_device_request *request, sc_engine *out,
                         sc_error *err)
{
    *out = (sc_engine){0};
    if (strcmp(name, "auto") == 0)
        return open_any(request, out, err);
    if (strcmp(name, "cpu") == 0)
        return open_backend(&sc_cpu_backend, request, out, err);
    if (strcmp(name, "cuda") == 0)
        return open_cuda(request, out, err);
    if (strchr(name, '/'))
        return open_plugin(name, request, out, err);
    return sc_fail(err, SC_ERR_INPUT,
                   "--device: '%.80s' is not known; use auto, cpu, cuda or a plug-in's path", name);
}

sc_status sc_engine_finish(sc_engine *engine, sc_error *err)
{
    sc_status status = SC_OK;
    if (engine->backend && engine->backend->device.finish)
        status = engine->backend->device.finish(engine->device, err);
    else if (engine->backend)
        engine->backend->device.close(engine->device);
    if (engine->plugin)
        dlclose(engine->plugin);
    *engine = (sc_engine){0};
    if (status != SC_OK)
        sc_error_prefix(err, "closing the device");
    return status;
}

void sc_engine_close(sc_engine *engine)
{
    sc_engine_finish(engine, &(sc_error){0});
}
