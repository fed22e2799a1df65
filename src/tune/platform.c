#include "tune/platform.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "base/units.h"

#include <string.h>

/* Slurm may list counts by type, as in volta:6,kepler:2. A figure that is set stays. */
static sc_status read_count(const char *name, int *out, sc_error *err)
{
    const char *text = getenv(name);
    if (!text || !text[0] || *out)
        return SC_OK;
    char *copy = sc_strdup(text), *rest = copy;
    sc_status status = SC_OK;
    while (rest && status == SC_OK) {
        const char *item = strsep(&rest, ","), *colon = strrchr(item, ':');
        int64_t count = 0;
        status = sc_parse_int(colon ? colon + 1 : item, 0, SC_MAX_DIMENSION - *out, &count, err);
        *out += (int)count;
    }
    free(copy);
    if (status != SC_OK)
        sc_error_prefix(err, "the variable %s", name);
    return status;
}

static sc_status read_airs(sc_shape *out, sc_error *err)
{
    int mib = 0;
    SC_TRY(read_count("AIRS_SIZE", &out->nodes, err));
    SC_TRY(read_count("AIRS_ACCELERATOR_COUNT", &out->gpus_per_node, err));
    SC_TRY(read_count("AIRS_FBMEM", &mib, err));
    out->memory_bytes = (int64_t)mib << (mib < 1024 ? 30 : 20); /* So few can only be GiB. */
    return SC_OK;
}

static sc_status read_slurm(sc_shape *out, sc_error *err)
{
    SC_TRY(read_count("SLURM_JOB_NUM_NODES", &out->nodes, err));
    SC_TRY(read_count("SLURM_NNODES", &out->nodes, err));
    SC_TRY(read_count("SLURM_GPUS_ON_NODE", &out->gpus_per_node, err));
    SC_TRY(read_count("SLURM_GPUS_PER_NODE", &out->gpus_per_node, err));
    return read_count("SLURM_GPUS", &out->gpus, err);
}

static void fill_in(sc_shape *shape, sc_shape from)
{
    if (!from.gpus_per_node && from.nodes)
        from.gpus_per_node = from.gpus / from.nodes;
    if (!shape->gpus && !shape->nodes) {
        shape->gpus = from.gpus;
        shape->nodes = from.nodes;
    }
    if (!shape->gpus_per_node)
        shape->gpus_per_node = from.gpus_per_node;
    if (!shape->memory_bytes)
        shape->memory_bytes = from.memory_bytes;
}

sc_status sc_platform_shape(sc_shape flags, sc_shape file, int usual_per_node, sc_shape *out,
                            sc_error *err)
{
    sc_shape airs = {0}, slurm = {0};
    SC_TRY(read_airs(&airs, err));
    *out = flags;
    fill_in(out, airs);
    fill_in(out, file);
    if (!out->gpus_per_node || !(out->gpus || out->nodes))
        SC_TRY(read_slurm(&slurm, err));
    fill_in(out, slurm);
    if (!out->gpus && !out->nodes && !out->gpus_per_node)
        return SC_OK;
    if (!out->gpus_per_node)
        out->gpus_per_node = usual_per_node;
    const int64_t gpus = out->gpus ? out->gpus : sc_mul(SC_MAX(out->nodes, 1), out->gpus_per_node);
    if (gpus > SC_MAX_GPUS)
        return sc_fail(err, SC_ERR_INPUT, "%lld GPUs are over the limit of %d; give --gpus",
                       (long long)gpus, SC_MAX_GPUS);
    out->gpus = (int)gpus;
    out->gpus_per_node = SC_MIN(out->gpus_per_node, out->gpus);
    out->nodes = (int)sc_ceil_div(out->gpus, out->gpus_per_node);
    return SC_OK;
}
