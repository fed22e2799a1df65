/* Timing a work on a device: warm up, then repeat until the spread is small or the budget spent. */
#ifndef SC_SAMPLE_H
#define SC_SAMPLE_H
#include "base/stats.h"
#include "kernels/program.h"

/* Budgets count the device's own time, so a virtual clock spends them too. */
typedef struct {
    double warm_up_s; /* less if times settle sooner; more if the device's settle_s is */
    double budget_s;
    double precision; /* enough once the median's relative standard error is below this */
    int min_samples;  /* taken even beyond the budget, unless one sample alone exceeds it */
    int max_samples;  /* Ten times as many cycles end any warm-up. */
    double timeout_s; /* for any one pass */
    /* When the device was last seen at its settled clock, by sc_clock_now_s; 0 for never. It then
     * settles for only as long as it has rested since. */
    double settled_at_s;
    /* Called between passes, if not NULL. Anything but SC_OK ends the sampling with that status. */
    sc_status (*between)(void *context, sc_error *err);
    void *context;
} sc_sampling;

sc_sampling sc_sampling_default(void);

/* Brings the device to the clock at which it is sampled. Does nothing if its clock is steady. */
sc_status sc_sample_settle(const sc_engine *engine, sc_program *program,
                           const sc_sampling *sampling, sc_error *err);

/* Plain data, so that it can be sent between ranks. */
typedef struct {
    bool out_of_memory;
    sc_stats passes[SC_N_PASSES]; /* no samples for a pass that the work does not have */
    int64_t peak_bytes, workspace_bytes;
    sc_device_state state; /* the median clock of its samples, and every reason seen in them */
    char fallback[64];
} sc_sample;

/* Running out of memory is a result: SC_OK, with out_of_memory set. */
sc_status sc_sample_work(sc_engine *engine, const sc_work *work, const sc_sampling *sampling,
                         sc_sample *out, sc_error *err);

#endif
