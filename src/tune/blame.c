/* A noisy-OR model (Pearl, Probabilistic Reasoning in Intelligent Systems, 4.3.2). A cause is a
 * feature from some value up, such as "any pipeline" or "tp of 4 or more". A trial fails if it
 * has a cause that is real, or by accident. So with p(i) the chance that cause i is real,
 *
 *     P(it works) = (1 - ACCIDENT) * product over its causes of (1 - p(i))
 *
 * The p(i) come from loopy belief propagation: each failure in turn raises the odds of its
 * causes, and by less the better the others explain it. If three trials with a pipeline fail,
 * and one also has tp 4, the pipeline takes the blame and tp is nearly cleared. */
#include "tune/blame.h"

#include "base/alloc.h"
#include "tune/point.h"

#include <float.h>

#define PRIOR 0.05   /* that a cause is real */
#define ACCIDENT 0.1 /* that a trial fails without one */

/* A high peak is a cause too: a process that is killed for its memory, or hangs on a peer that
 * was, often says nothing. */
enum { PEAK = SC_N_FEATURES, ROUNDS = 10 };

typedef struct {
    int feature; /* or PEAK */
    double from;
    double odds;
} cause;

typedef struct {
    sc_tune_point point;
    double peak_share;
} traits;

typedef struct {
    traits *failed, *worked;
    cause *causes;
    int n_failed, n_worked, n_causes;
} inquiry;

static traits traits_of(const sc_candidate *c)
{
    return (traits){sc_tune_point_of(c),
                    c->peak_bytes / (double)c->run.pricer->problem.cluster.memory_bytes};
}

static bool has(const traits *t, const cause *c)
{
    return (c->feature == PEAK ? t->peak_share : t->point.of[c->feature]) >= c->from;
}

/* Adds a possible cause, unless a trial that had it has worked. */
static void suspect(inquiry *q, int feature, double from)
{
    const cause added = {feature, from, PRIOR / (1 - PRIOR)};
    for (int i = 0; i < q->n_worked; i++)
        if (has(&q->worked[i], &added))
            return;
    for (int i = 0; i < q->n_causes; i++)
        if (q->causes[i].feature == feature && q->causes[i].from == from)
            return;
    SC_APPEND(q->causes, q->n_causes, added);
}

static void list_causes(inquiry *q)
{
    for (int i = 0; i < q->n_failed; i++) {
        const traits *t = &q->failed[i];
        for (int feature = 0; feature < SC_N_FEATURES; feature++) {
            const double value = t->point.of[feature];
            if (value > 0)
                suspect(q, feature, DBL_MIN);
            if (value > 1)
                suspect(q, feature, value);
        }
        if (t->peak_share > 0.5) /* The memory model is not off by more. */
            suspect(q, PEAK, t->peak_share);
    }
}

/* The chance that none of a layout's causes is real. */
static double chance_clear(const inquiry *q, const traits *t)
{
    double chance = 1;
    for (int i = 0; i < q->n_causes; i++)
        chance /= has(t, &q->causes[i]) ? 1 + q->causes[i].odds : 1;
    return chance;
}

/* One failure's messages to its causes. `weights` holds its last ones, which are first divided
 * out. The new one is a likelihood ratio: if the cause is real the failure is certain, and if
 * not, it has the chance that the other causes and accident leave. */
static void weigh_again(inquiry *q, const traits *failure, double *weights)
{
    for (int i = 0; i < q->n_causes; i++)
        q->causes[i].odds /= weights[i] > 0 ? weights[i] : 1;
    const double works = (1 - ACCIDENT) * chance_clear(q, failure);
    for (int i = 0; i < q->n_causes; i++) {
        cause *c = &q->causes[i];
        weights[i] = has(failure, c) ? 1 / (1 - works * (1 + c->odds)) : 1;
        if (c->odds > 1e100) /* Certain enough, and far from overflow. */
            weights[i] = 1;
        c->odds *= weights[i];
    }
}

void sc_blame_assess(sc_candidate *candidates, int count)
{
    inquiry q = {0};
    for (const sc_candidate *c = candidates; c < candidates + count; c++) {
        if (c->standing != SC_TRIED || !c->run.pricer || c->outcome.status == SC_TRIAL_OOM)
            continue;
        if (c->outcome.metric > 0)
            SC_APPEND(q.worked, q.n_worked, traits_of(c));
        else
            SC_APPEND(q.failed, q.n_failed, traits_of(c));
    }
    list_causes(&q);
    double *weights = sc_alloc((int64_t)q.n_failed * q.n_causes, sizeof *weights);
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < q.n_failed; i++)
            weigh_again(&q, &q.failed[i], weights + (size_t)i * (size_t)q.n_causes);
    for (sc_candidate *c = candidates; c < candidates + count; c++)
        if (c->standing == SC_OPEN) {
            const traits t = traits_of(c);
            c->risk = 1 - chance_clear(&q, &t);
        }
    free(weights);
    free(q.causes);
    free(q.worked);
    free(q.failed);
}
