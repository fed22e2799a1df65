/* Choosing a backend, loading it if it is a plug-in, and opening its device. */
#ifndef SC_LOADER_H
#define SC_LOADER_H
#include "base/hash.h"
#include "kernels/backend.h"

/* An open device. */
typedef struct {
    const sc_backend *backend;
    sc_device *device;
    sc_device_info info;
    char choice[512]; /* for "auto": what was chosen and why */
    void *plugin;     /* dlopen's handle, or NULL */
} sc_engine;

/* A hash of the UUIDs of the GPUs that this process sees, which opens none of them. It is the same
 * for all processes that see none; opening a device then says why. */
sc_id sc_engine_visible_gpus(void);

/* `name` is "auto", "cpu", "cuda" or the path of a plug-in. Only "auto" ever falls back to the
 * CPU. The CUDA plug-in is libstagecut-cuda.so, beside the executable or in ../lib/stagecut.
 * SC_ERR_INPUT says whether the plug-in, the driver or the GPU is missing. */
sc_status sc_engine_open(const char *name, const sc_device_request *request, sc_engine *out,
                         sc_error *err);
void sc_engine_close(sc_engine *engine); /* Accepts one that is zeroed or failed to open. */

/* Closes it too, and reports a failure in that or in the last releases. */
sc_status sc_engine_finish(sc_engine *engine, sc_error *err);

#endif
