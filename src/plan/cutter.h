/* What the ways to cut a layout are asked, and what they answer. */
#ifndef SC_CUTTER_H
#define SC_CUTTER_H
#include "plan/family.h"
#include "sim/margins.h"

#include <math.h>
#include <string.h>

typedef struct {
    sc_sim *sim;
    sc_families *families;
    const int *given;  /* the only cut allowed, or NULL */
    double to_beat_s;  /* a cut that is slower than this need not be found */
    bool has_full;     /* Full recomputation is tried apart, so block:K need not come to that. */
    int fewest_blocks; /* Where K of block:K is open, no lower one can beat that time. */
    bool ignores_shortage; /* It may then be reported where more memory would not have helped. */
    bool is_brief;         /* A long pipeline's cut gets little effort. */
    int64_t *effort;       /* or NULL; that of branch and bound is added to it */
} sc_cut_request;

typedef enum { SC_CUT_FOUND, SC_CUT_TOO_SLOW, SC_CUT_TOO_LARGE } sc_cut_outcome;

/* Where more memory might have made for a faster cut. */
typedef struct {
    bool any, head; /* the second: on the rank of the last stage */
    bool curable;   /* by a higher K of block:K */
} sc_shortage;

typedef struct {
    sc_cut_outcome outcome;
    bool simulated;
    double step_s;
    double lower_bound_s; /* no cut that fits is faster; step_s if this one is proven best */
    sc_shortage shortage;
    bool gave_up; /* More effort may find a faster cut. */
} sc_cut_result;

/* One way to cut the simulator's layout. Without `simulates`, it only finds a bound. */
typedef sc_cut_result sc_cutter(const sc_cut_request *request, bool simulates, int *cut);

/* The fastest member of its family. Where K of block:K is open, each takes the lowest that fits,
 * and the simulator is left with the winner's. */
sc_cutter sc_cut_from_family;

static inline bool sc_cut_count_is_open(sc_recompute recompute)
{
    return recompute.kind == SC_RECOMPUTE_BLOCK && recompute.blocks == 0;
}

static inline void sc_cut_copy(const sc_sim *sim, int *to, const int *from)
{
    memcpy(to, from, (size_t)(sc_layout_stages(sc_sim_layout(sim)) + 1) * sizeof *to);
}

static inline double sc_cut_enough_s(const sc_cut_request *request)
{
    return request->to_beat_s * SC_TIE;
}

static inline sc_shortage sc_shortage_since(const sc_sim *sim, sc_overflows before)
{
    const sc_overflows now = sc_sim_overflows(sim);
    return (sc_shortage){now.any > before.any, now.head > before.head,
                         now.curable > before.curable};
}

static inline sc_shortage sc_shortage_either(sc_shortage a, sc_shortage b)
{
    return (sc_shortage){a.any || b.any, a.head || b.head, a.curable || b.curable};
}

static inline sc_cut_result sc_cut_result_of(const sc_cut_request *request, double step_s,
                                             sc_shortage shortage)
{
    const sc_cut_outcome outcome = step_s < INFINITY && step_s <= sc_cut_enough_s(request)
                                       ? SC_CUT_FOUND
                                   : step_s == INFINITY && shortage.any ? SC_CUT_TOO_LARGE
                                                                        : SC_CUT_TOO_SLOW;
    return (sc_cut_result){outcome, false, step_s, step_s, shortage, false};
}

#endif
