#include "sim/events.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "sim/timeline.h"

sc_events sc_events_of(const sc_problem *problem, sc_layout layout, const int *cut, int most)
{
    const int pp = layout.mesh.pp, groups = most / 3 / sc_layout_stages(&layout) / pp;
    layout.microbatches = SC_MIN(layout.microbatches, SC_MAX(groups, 1) * pp);
    sc_sim *sim = sc_sim_create(problem);
    sc_sim_set_layout(sim, &layout);
    sc_sim_set_durations(sim, cut);
    sc_schedule *schedule = sc_schedule_create(sc_layout_pipeline(&layout));
    sc_tape *tape = sc_tape_create(schedule);
    const int count = sc_tape_length(tape);
    double *ends_s = sc_alloc(count, sizeof *ends_s);
    sc_tape_replay_each(tape, schedule, sim->durations, ends_s);

    sc_events out = {.events = sc_alloc(count, sizeof(sc_event)),
                     .first = sc_copy(schedule->first, pp + 1, sizeof(int)),
                     .ranks = pp,
                     .microbatches = layout.microbatches};
    for (int i = 0; i < count; i++) {
        const sc_instruction in = schedule->instructions[i];
        const double busy_s = sim->durations[in.stage * SC_N_ACTIONS + (int)in.action].busy_s;
        out.events[i] = (sc_event){in, sc_larger(ends_s[i] - busy_s, 0), ends_s[i]};
        out.end_s = sc_larger(out.end_s, ends_s[i]);
    }
    free(ends_s);
    sc_tape_free(tape);
    sc_schedule_free(schedule);
    sc_sim_free(sim);
    return out;
}

void sc_events_free(sc_events *events)
{
    free(events->events);
    free(events->first);
    *events = (sc_events){0};
}

void sc_events_slice(const sc_events *events, int rank, int count, sc_action *out)
{
    const sc_event *next = events->events + events->first[rank];
    const sc_event *end = events->events + events->first[rank + 1];
    const double width_s = events->end_s / count;
    double owed_s[SC_N_ACTIONS + 1] = {0}; /* carried on, so that each action keeps its share */
    for (int slice = 0; slice < count; slice++) {
        const double from_s = slice * width_s, to_s = from_s + width_s;
        double in_s[SC_N_ACTIONS + 1] = {[SC_N_ACTIONS] = width_s};
        while (next < end && next->end_s <= from_s)
            next++;
        for (const sc_event *e = next; e < end && e->start_s < to_s; e++) {
            const double part_s = SC_MIN(e->end_s, to_s) - sc_larger(e->start_s, from_s);
            in_s[e->instruction.action] += part_s;
            in_s[SC_N_ACTIONS] -= part_s;
        }
        int best = -1;
        for (int action = 0; action <= SC_N_ACTIONS; action++) {
            owed_s[action] += in_s[action];
            if (in_s[action] > width_s * 1e-6 && (best < 0 || owed_s[action] > owed_s[best]))
                best = action;
        }
        out[slice] = best < 0 ? SC_N_ACTIONS : (sc_action)best;
        owed_s[out[slice]] -= width_s;
    }
}
