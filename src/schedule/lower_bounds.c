#include "schedule/lower_bounds.h"

#include "base/arith.h"

#include <math.h>

/* The stage's own passes. */
double sc_stage_bound_busy(const sc_stage_path *s, double m, double in_flight, double deferred)
{
    (void)in_flight, (void)deferred;
    return m * (s->f + s->b);
}

/* It waits for its first input, runs all its passes, and its last gradient travels back. */
double sc_stage_bound_flushed(const sc_stage_path *s, double m, double in_flight, double deferred)
{
    return s->before_s + sc_stage_bound_busy(s, m, in_flight, deferred);
}

/* Or it runs all forward passes, the last goes to the end, a gradient comes back, and it runs all
 * backward passes. */
double sc_stage_bound_gpipe(const sc_stage_path *s, double m, double in_flight, double deferred)
{
    return sc_larger(sc_stage_bound_flushed(s, m, in_flight, deferred),
                     s->all_s + (m - 1) * (s->f + s->b));
}

/* Or the first microbatch goes to the end and back, which hides only the stage's warm-up, and the
 * stage then runs all that is left. Mirrored, the last one's trip hides only its cool-down. */
double sc_stage_bound_1f1b(const sc_stage_path *s, double m, double in_flight, double deferred)
{
    const double steady_s = (m - in_flight) * (s->f + s->b);
    return sc_larger(sc_stage_bound_flushed(s, m, in_flight, deferred),
                     s->all_s + steady_s + (in_flight - 1) * sc_larger(s->f, s->b));
}

/* Three chains. Its last gradient travels back, beside the weight gradients that are still to run.
 * Or the step ends with those. Or it waits for the first microbatch to return, and runs the rest.
 */
double sc_stage_bound_zero_bubble(const sc_stage_path *s, double m, double in_flight,
                                  double deferred)
{
    const double own_s =
        sc_larger(sc_stage_bound_flushed(s, m, in_flight, deferred) - (deferred + 1) * s->w,
                  s->fill_s + m * (s->f + s->b));
    const double back_s = s->all_s - (s->before_s - s->fill_s);
    return sc_larger(own_s, back_s + (m - 1) * s->b + s->w + (m - in_flight) * s->f);
}

double sc_step_bound_busy(double ranks, double m, double work_s, double busiest_s)
{
    (void)ranks, (void)work_s;
    return m * busiest_s;
}

double sc_step_bound_gpipe(double ranks, double m, double work_s, double busiest_s)
{
    (void)ranks;
    return work_s + (m - 1) * busiest_s;
}

/* In a step of T, each stage has before + m x own <= T, so it takes at most 1 / m of what the
 * stages before it leave of T. All stages together then hold at most T (1 - (1 - 1 / m)^ranks) of
 * work. */
double sc_step_bound_1f1b(double ranks, double m, double work_s, double busiest_s)
{
    return sc_larger(work_s / (1 - pow(1 - 1 / m, ranks)), m * busiest_s);
}
