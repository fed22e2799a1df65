#include "cli/mpi/ranks.h"

#include "base/alloc.h"
#include "base/map.h"
#include "cli/output.h"
#include "framework/settings.h"
#include "io/model_file.h"
#include "kernels/conformance.h"
#include "mpi/launch.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

/* Collective, after a meeting. This rank's place among those of its host that see the same GPUs.
 * Under --gpu-bind=closest, ranks 0, 2, 4 and 6 may share one socket's four GPUs: their places are
 * 0 to 3, where their local ranks modulo 4 would pick two of the GPUs twice. */
static int place_among_sharers(sc_world *world, sc_id gpus)
{
    const int rank = sc_world_rank(world);
    sc_id *seen = sc_alloc(sc_world_size(world), sizeof *seen);
    sc_world_gather(world, &gpus, sizeof gpus, seen);
    sc_world_share(world, seen, (size_t)sc_world_size(world) * sizeof *seen);
    int place = 0;
    for (int other = 0; other < rank; other++)
        place += seen[other] == gpus &&
                 sc_world_first_on_host(world, other) == sc_world_first_on_host(world, rank);
    free(seen);
    return place;
}

/* mpirun binds each of one or two ranks to a core. Their threads would take turns on it, and one
 * thread's times would be stored as those of several. */
static sc_status check_cores(int threads, sc_error *err)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) >= threads)
        return SC_OK;
    const int cores = CPU_COUNT(&allowed);
    return sc_fail(err, SC_ERR_INPUT,
                   "--threads is %d, but this rank may run on only %d core%s; %s", threads, cores,
                   cores == 1 ? "" : "s",
                   cores < sysconf(_SC_NPROCESSORS_ONLN)
                       ? "give mpirun --bind-to none, or srun --cpus-per-task, or lower --threads"
                       : "lower --threads");
}

sc_status sc_ranks_open_device(const sc_args *args, sc_world *world, sc_status status,
                               sc_engine *out, sc_error *err)
{
    const int rank = sc_world_rank(world);
    sc_device_request request = {.rank = rank,
                                 .local_ranks =
                                     sc_world_count_on_host(world, rank, sc_world_size(world)),
                                 .gpu_index = -1,
                                 .threads = 1};
    if (status == SC_OK)
        status = sc_args_int(args, "gpu-index", 0, 1024, &request.gpu_index, err);
    if (status == SC_OK)
        status = sc_args_int(args, "threads", 1, 1024, &request.threads, err);
    if (status == SC_OK)
        status = check_cores(request.threads, err);
    const char *name = status == SC_OK ? sc_args_text(args, "device") : "cpu";
    const sc_id gpus = name && strcmp(name, "cpu") == 0 ? 0 : sc_engine_visible_gpus();
    SC_TRY(sc_world_meet(world, status, err));
    request.local_rank = place_among_sharers(world, gpus);
    return sc_world_meet(world, sc_engine_open(name ? name : "auto", &request, out, err), err);
}

/* Collective. */
static bool is_as_on_rank_0(sc_world *world, const char *text)
{
    const sc_id own = text ? sc_hash_text(text) : 0;
    sc_id leaders = own;
    sc_world_share(world, &leaders, sizeof leaders);
    return own == leaders;
}

sc_status sc_ranks_agree(const sc_args *args, sc_world *world, sc_error *err)
{
    /* Each rank works out its tasks and its messages from these. The others are its own affair, or
     * count only on rank 0. */
    static const char *const flags[] = {"only",
                                        "microbatch",
                                        "tp",
                                        "cp",
                                        "ep",
                                        "cutpoints",
                                        "energy",
                                        "sweep-clocks",
                                        "steps",
                                        "energy-window",
                                        "frequency-server"};
    sc_status status = SC_OK;
    if (!is_as_on_rank_0(world, SC_VERSION))
        status = sc_fail(err, SC_ERR_INPUT,
                         "its stagecut is version " SC_VERSION
                         ", and rank 0's is not; put the same one on every host");
    SC_TRY(sc_world_meet(world, status, err));
    for (int i = 0; i < SC_COUNT(flags); i++)
        if (!is_as_on_rank_0(world, sc_args_text(args, flags[i])))
            status = sc_fail(err, SC_ERR_INPUT,
                             "its --%s is not rank 0's; give every rank the same", flags[i]);
    return sc_world_meet(world, status, err);
}

void sc_ranks_share_job(sc_world *world, sc_job *job)
{
    /* Each process has the framework's record at another address, so its name travels. */
    const sc_setting *framework = &sc_settings[SC_SETTING_framework];
    sc_label name = sc_setting_label(framework, job);
    sc_error unused;
    sc_world_share(world, job, sizeof *job);
    sc_world_share(world, &name, sizeof name);
    sc_setting_parse(framework, name.text, job, &unused);
}

sc_status sc_ranks_share_model(sc_world *world, sc_model **model, sc_error *err)
{
    char *own = *model ? sc_strdup((*model)->definition) : NULL;
    char *text = sc_world_share_array(world, own, &(int){own ? (int)strlen(own) + 1 : 0}, 1);
    const sc_status status = own ? SC_OK : sc_model_parse("the model", text, model, err);
    free(text);
    return status;
}

static sc_status check_choices(const sc_world *world, const sc_device_info *devices, int count,
                               sc_error *err)
{
    sc_map rank_with = {0};
    sc_status status = SC_OK;
    for (int rank = 0; rank < count && status == SC_OK; rank++) {
        const sc_device_info *device = &devices[rank];
        const char *host = sc_world_host(world, rank);
        const sc_id uuid = sc_hash_text(device->uuid);
        if (strcmp(device->backend, devices[0].backend) != 0)
            status = sc_fail(err, SC_ERR_INPUT,
                             "rank 0 chose the %s backend, and rank %d on %s the %s one; give "
                             "--device to see why",
                             devices[0].backend, rank, host, device->backend);
        else if (device->uuid[0] && sc_map_get(&rank_with, uuid) >= 0)
            status = sc_fail(err, SC_ERR_INPUT,
                             "ranks %d and %d on %s have the same GPU, %s; start one rank for each "
                             "GPU, and under Slurm try --gpu-bind=none",
                             (int)sc_map_get(&rank_with, uuid), rank, host, device->uuid);
        sc_map_put(&rank_with, uuid, rank);
    }
    sc_map_free(&rank_with);
    return status;
}

sc_status sc_ranks_check_devices(sc_world *world, sc_engine *engine, sc_dtype precision,
                                 const sc_wanted *wanted, sc_error *err)
{
    const int count = sc_world_rank(world) == 0 ? sc_world_size(world) : 0;
    sc_device_info *devices = sc_alloc(count, sizeof *devices);
    sc_world_gather(world, &engine->info, sizeof *devices, devices);
    sc_status status = check_choices(world, devices, count, err);
    free(devices);
    SC_TRY(sc_world_meet(world, status, err));
    status = engine->backend->device.check_precision(engine->device, precision, err);
    sc_map checked = {0};
    for (int i = 0; i < wanted->n_tasks && status == SC_OK; i++)
        status = sc_conformance_self_check(engine, wanted->tasks[i].work, precision, &checked, err);
    sc_map_free(&checked);
    return sc_world_meet(world, status, err);
}

void sc_ranks_close_device(const sc_world *world, sc_engine *engine, sc_status so_far)
{
    const int rank = sc_world_rank(world);
    sc_error err;
    if (sc_engine_finish(engine, &err) != SC_OK && (so_far == SC_OK || so_far == SC_STOPPED))
        sc_print_warning("rank %d on %s: %s", rank, sc_world_host(world, rank), err.message);
}

int sc_ranks_leave(sc_world *world, sc_status status, const sc_error *err)
{
    const double timeout_s = sc_world_timeout_s(world);
    /* A launcher ends all ranks once one fails, so a failure is told before the others may leave.
     */
    const int code = sc_finish(status, err);
    sc_world_free(world);
    sc_launch_finish(timeout_s);
    return code;
}
