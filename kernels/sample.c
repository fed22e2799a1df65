#include "kernels/sample.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <math.h>
#include <stdio.h>

sc_sampling sc_sampling_default(void)
{
    return (sc_sampling){.warm_up_s = 0.2,
                         .budget_s = 1.5,
                         .precision = 0.005,
                         .min_samples = 3,
                         .max_samples = 200,
                         .timeout_s = 300};
}

/* One of each pass, in training's order. times_s[SC_N_PASSES] gets their sum. */
static sc_status run_cycle(sc_program *program, const sc_sampling *sampling, double *times_s,
                           sc_error *err)
{
    times_s[SC_N_PASSES] = 0;
    for (sc_pass pass = SC_FORWARD; pass < SC_N_PASSES; pass++) {
        SC_TRY(sc_program_time(program, pass, sampling->timeout_s, &times_s[pass], err));
        times_s[SC_N_PASSES] += times_s[pass];
        if (sampling->between)
            SC_TRY(sampling->between(sampling->context, err));
    }
    return SC_OK;
}

/* Leaves the first sample in times_s. A cycle that alone outlasts the warm-up is one already. */
static sc_status warm_up(sc_program *program, const sc_sampling *sampling, double settle_s,
                         double *times_s, sc_error *err)
{
    /* The first cycle loads kernels and maps pages, and the device is idle for most of it. */
    SC_TRY(run_cycle(program, sampling, times_s, err));
    if (sampling->settled_at_s > 0)
        settle_s = fmin(settle_s, sc_clock_now_s() - sampling->settled_at_s);
    const double least_s = fmax(sampling->warm_up_s / 4, settle_s);
    const double most_s = fmax(sampling->warm_up_s, settle_s);
    double spent_s = 0, before_s = 0;
    bool warm = false;
    for (int i = 1;; i++) {
        SC_TRY(run_cycle(program, sampling, times_s, err));
        const double cycle_s = times_s[SC_N_PASSES];
        if (warm || cycle_s > most_s)
            return SC_OK;
        spent_s += cycle_s;
        warm = spent_s >= most_s || i == 10 * sampling->max_samples ||
               (spent_s >= least_s && fabs(cycle_s - before_s) <= 0.02 * cycle_s);
        before_s = cycle_s;
    }
}

sc_status sc_sample_settle(const sc_engine *engine, sc_program *program,
                           const sc_sampling *sampling, sc_error *err)
{
    double times_s[SC_N_PASSES + 1];
    const double settle_s = engine->info.settle_s;
    return settle_s > 0 ? warm_up(program, sampling, settle_s, times_s, err) : SC_OK;
}

static bool is_enough(const sc_sampling *sampling, const double *cycles_s, int count)
{
    double spent_s = 0;
    for (int i = 0; i < count; i++)
        spent_s += cycles_s[i];
    const sc_stats stats = sc_stats_of(cycles_s, count);
    if (count < sampling->min_samples)
        return stats.min_s > sampling->budget_s;
    /* The standard error of a median is 1.25 sigma / sqrt(n); a few samples hide their sigma. */
    const bool precise =
        count >= 2 * sampling->min_samples &&
        1.25 * stats.spread_s / sqrt(count) <= sampling->precision * stats.median_s;
    return precise || spent_s >= sampling->budget_s || count == sampling->max_samples;
}

static sc_status sample_program(sc_program *program, const sc_sampling *sampling, double settle_s,
                                sc_sample *out, sc_error *err)
{
    const char *fallback = sc_program_fallback(program);
    *out = (sc_sample){.peak_bytes = sc_program_peak_bytes(program),
                       .workspace_bytes = sc_program_workspace_bytes(program)};
    snprintf(out->fallback, sizeof out->fallback, "%s", fallback ? fallback : "");

    const int64_t room = sampling->max_samples;
    double *series_s = sc_alloc(room * (SC_N_PASSES + 1), sizeof *series_s);
    double *clocks_hz = sc_alloc(room, sizeof *clocks_hz), times_s[SC_N_PASSES + 1];
    int count = 0;
    sc_status status = warm_up(program, sampling, settle_s, times_s, err);
    for (; status == SC_OK; status = run_cycle(program, sampling, times_s, err)) {
        for (int pass = 0; pass <= SC_N_PASSES; pass++)
            series_s[pass * room + count] = times_s[pass];
        const sc_device_state state = sc_program_device_state(program);
        clocks_hz[count] = state.clock_hz;
        out->state.throttle_reasons |= state.throttle_reasons;
        if (is_enough(sampling, series_s + SC_N_PASSES * room, ++count))
            break;
    }

    out->state.clock_hz = count > 0 ? sc_median(clocks_hz, count) : 0;
    for (sc_pass pass = SC_FORWARD; status == SC_OK && pass < SC_N_PASSES; pass++)
        if (sc_program_has_pass(program, pass))
            out->passes[pass] = sc_stats_of(series_s + pass * room, count);
    free(clocks_hz);
    free(series_s);
    return status;
}

sc_status sc_sample_work(sc_engine *engine, const sc_work *work, const sc_sampling *sampling,
                         sc_sample *out, sc_error *err)
{
    sc_program *program;
    sc_status status =
        sc_program_create(engine, work, (sc_program_options){.seed = 1}, &program, err);
    if (status == SC_OK)
        status = sample_program(program, sampling, engine->info.settle_s, out, err);
    sc_program_free(program);
    if (status != SC_ERR_MEMORY)
        return status;
    *out = (sc_sample){.out_of_memory = true};
    return SC_OK;
}
