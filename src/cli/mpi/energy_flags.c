#include "cli/mpi/energy_flags.h"

#include "base/alloc.h"
#include "cli/output.h"

bool sc_all_succeed(sc_world *world, sc_status own, const sc_error *cause, const char *warning)
{
    const int n_ranks = sc_world_rank(world) == 0 ? sc_world_size(world) : 0;
    sc_error *causes = sc_alloc(n_ranks, sizeof *causes);
    sc_world_gather(world, own == SC_OK ? &(sc_error){""} : cause, sizeof *causes, causes);
    int failed = 0;
    while (failed < n_ranks && !causes[failed].message[0])
        failed++;
    if (failed < n_ranks)
        sc_print_warning("%s: %s", warning, causes[failed].message);
    bool all = failed == n_ranks;
    sc_world_share(world, &all, sizeof all);
    free(causes);
    return all;
}

sc_status sc_meter_open_on_all(sc_world *world, sc_engine *engine, const char *warning,
                               sc_meter *out, sc_error *err)
{
    sc_error cause = {""};
    const sc_status own = sc_meter_open(engine, out, &cause);
    SC_TRY(sc_world_meet(world, SC_OK, err));
    if (!sc_all_succeed(world, own, &cause, warning))
        sc_meter_close(out);
    return sc_world_meet(world, SC_OK, err);
}

static sc_status read_flags(const sc_args *args, bool has_layers, sc_energy_request *out,
                            sc_error *err)
{
    SC_TRY(sc_args_real(args, "energy-window", sc_parse_duration, &out->window_s, err));
    if (!sc_args_has(args, "energy"))
        return sc_fail(err, SC_ERR_INPUT,
                       "--sweep-clocks and --energy-window need --energy; add it");
    if (!has_layers)
        return sc_fail(err, SC_ERR_INPUT, "--energy measures layers; leave out --only links");
    if (out->window_s < 0.2 || out->window_s > 60)
        return sc_fail(
            err, SC_ERR_INPUT,
            "--energy-window: a counter may update only every 100 ms; give 200ms to 60s");
    return SC_OK;
}

static sc_status prepare_sweep(sc_engine *engine, sc_energy_request *out, sc_error *err)
{
    sc_status status = sc_meter_open(engine, &out->meter, err);
    if (status == SC_OK)
        status = sc_meter_try_clocks(&out->meter, &out->clocks, err);
    if (status == SC_ERR_INPUT)
        sc_error_prefix(err, "--sweep-clocks");
    return status;
}

sc_status sc_energy_request_open(const sc_args *args, bool has_layers, sc_world *world,
                                 sc_engine *engine, sc_energy_request *out, sc_error *err)
{
    const bool sweeps = sc_args_has(args, "sweep-clocks");
    *out = (sc_energy_request){.window_s = 1};
    if (!sweeps && !sc_args_has(args, "energy") && !sc_args_has(args, "energy-window"))
        return SC_OK;
    SC_TRY(sc_world_meet(world, read_flags(args, has_layers, out, err), err));
    return sweeps ? sc_world_meet(world, prepare_sweep(engine, out, err), err)
                  : sc_meter_open_on_all(world, engine,
                                         "energy cannot be read, so no joules will be stored",
                                         &out->meter, err);
}
