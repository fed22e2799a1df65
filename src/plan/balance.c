#include "plan/balance.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <math.h>

typedef struct {
    const sc_sim *sim;
    int n_cutpoints, n_stages;
    sc_stage_score *score;
    bool must_fit;
    double next_cap; /* the lowest score that the last trial turned down: no lower cap changes
                        anything */
} balancer;

static bool accepts(balancer *b, int stage, int first, int end, double cap)
{
    const double score = b->score(b->sim, stage, first, end);
    if (score > cap && score >= b->next_cap)
        return false;
    if (b->must_fit && !sc_sim_stage_fits(b->sim, stage, first, end))
        return false;
    if (score > cap)
        b->next_cap = score;
    return score <= cap;
}

/* The latest end from `earliest` to `latest` that it accepts, or one less than all. */
static int reach(balancer *b, int stage, int first, int earliest, int latest, int guess, double cap)
{
    int good = earliest - 1, bad = latest + 1, end = SC_MIN(SC_MAX(guess, earliest), latest);
    for (int stride = 1; bad - good > 1; stride *= 2) {
        const bool ok = accepts(b, stage, first, end, cap);
        *(ok ? &good : &bad) = end;
        end += ok ? stride : -stride;
        if (end <= good || end >= bad) {
            end = (good + bad) / 2;
            stride = b->n_cutpoints; /* From here on it bisects. */
        }
    }
    return good;
}

static bool scores_less_later(const balancer *b, int stage, int at)
{
    return b->score(b->sim, stage, at + 1, at + 2) < b->score(b->sim, stage, at, at + 1);
}

/* Where a stage can start next that cannot take even its first cutpoint. Of cutpoints that are
 * alike, an earlier one has a shorter way from the pipeline's start, and may yet do. But under zero
 * bubble it also has a longer way to the end and back. So their scores fall and then rise, and the
 * bisection follows the slope until it accepts one. */
static int sooner_start(balancer *b, int stage, int first, double cap)
{
    const int unlike = sc_sim_unlike_before(b->sim, first);
    int good = unlike, low = SC_MAX(unlike + 1, stage), high = first;
    for (int at = low; low < high; at = (low + high) / 2) {
        if (accepts(b, stage, at, at + 1, cap))
            good = at;
        if (good == at || (good == unlike && scores_less_later(b, stage, at)))
            low = at + 1;
        else
            high = at;
    }
    return good;
}

/* Each bound starts as late as it can be, and moves only when it must. So each stage in turn takes
 * all that it can. But one that cannot take even its first cutpoint must start sooner, and leave
 * that one to a later rank, which may be quicker or have more room. */
static bool try_cap(balancer *b, double cap, int *cut)
{
    const int last = b->n_stages - 1;
    int size = b->n_cutpoints / b->n_stages;
    b->next_cap = INFINITY;
    for (int s = 0; s <= b->n_stages; s++)
        cut[s] = s ? b->n_cutpoints - (b->n_stages - s) : 0;
    for (int s = 0; s <= last;) {
        const int first = cut[s], earliest = s == last ? cut[s + 1] : first + 1;
        const int end = earliest > cut[s + 1]
                            ? first
                            : reach(b, s, first, earliest, cut[s + 1], first + size, cap);
        if (end >= earliest) {
            cut[++s] = end;
            size = end - first; /* Stages are much alike. */
            continue;
        }
        if (s == 0 || s == last)
            return false;
        cut[s] = first < cut[s + 1] ? sooner_start(b, s, first, cap) : cut[s + 1] - 1;
        if (cut[s] < s)
            return false;
        s--;
    }
    return true;
}

static double highest_score(const balancer *b, const int *cut)
{
    double highest = 0;
    for (int s = 0; s < b->n_stages; s++)
        highest = sc_larger(highest, b->score(b->sim, s, cut[s], cut[s + 1]));
    return highest;
}

static balancer balancer_of(const sc_sim *sim, sc_stage_score *score, bool must_fit)
{
    return (balancer){.sim = sim,
                      .n_cutpoints = sc_sim_cutpoints(sim),
                      .n_stages = sc_sim_layout(sim)->mesh.pp,
                      .score = score,
                      .must_fit = must_fit};
}

bool sc_balance_within(const sc_sim *sim, sc_stage_score *score, bool must_fit, double cap,
                       int *cut)
{
    balancer b = balancer_of(sim, score, must_fit);
    return try_cap(&b, cap, cut);
}

double sc_balance_stages(const sc_sim *sim, sc_stage_score *score, bool must_fit, double enough,
                         int *cut)
{
    balancer b = balancer_of(sim, score, must_fit);
    if (!try_cap(&b, enough, cut))
        return b.next_cap;
    /* Both ends of the bisection move to scores that occur, so it ends on the exact answer. */
    double low = 0, high = highest_score(&b, cut);
    bool holds_cut = true;
    for (int round = 0; low < high * (1 - 1e-12); round++) {
        const double drop = round < 3 ? 0.02 * (1 << 2 * round) : 1; /* The answer is often near. */
        holds_cut = try_cap(&b, sc_larger(high * (1 - drop), (low + high) / 2), cut);
        if (holds_cut)
            high = highest_score(&b, cut);
        else
            low = b.next_cap;
    }
    if (!holds_cut)
        try_cap(&b, high, cut);
    return high;
}

static double no_score(const sc_sim *sim, int stage, int first, int end)
{
    (void)sim, (void)stage, (void)first, (void)end;
    return 0;
}

bool sc_balance_can_fit(const sc_sim *sim, int *cut)
{
    return sc_balance_within(sim, no_score, true, 0, cut);
}
