#include "plan/ladder.h"

#include "plan/savings.h"

#include <math.h>

#define USUAL_RANK "16" /* of LoRA. It hardly changes the memory. */

/* The layout with the lowest peak is dear to find, so a rung that is not enough is priced only in a
 * space of so few layouts. */
enum { FEW_LAYOUTS = 2000 };

static void keep_kind(const sc_savings *all, sc_setting_kind kind, sc_savings *out)
{
    out->count = 0;
    for (int i = 0; i < all->count; i++)
        if (sc_setting_kind_of(all->items[i].id, all->items[i].choice) == kind)
            out->items[out->count++] = all->items[i];
}

/* Some savings on top of a start, and the plan that they give; none if its cut is NULL. */
typedef struct {
    sc_savings taken;
    sc_trial trial;
    sc_plan plan;
} rung;

/* Moves the rung to those savings, if the job then fits and takes less than that a step. */
static bool move_to(sc_adviser *a, const sc_trial *start, const sc_savings *taken, double below_s,
                    rung *r)
{
    sc_trial trial = sc_savings_apply(start, taken);
    sc_plan plan = {0};
    if (!sc_adviser_beats(a, &trial, SC_SETTING_GAIN, &plan) || plan.step_s >= below_s) {
        sc_plan_free(&plan);
        return false;
    }
    sc_plan_free(&r->plan);
    *r = (rung){*taken, trial, plan};
    return true;
}

/* Leaves out each one that the job fits without, and takes the mildest value of each other that is
 * about as fast. The last one was needed, or it would not have been taken. */
static void relax(sc_adviser *a, const sc_trial *start, const sc_savings *offered, rung *r)
{
    for (int i = r->taken.count - 1, last = i; i >= 0; i--) {
        sc_savings other = r->taken;
        other.items[i] = other.items[--other.count];
        if (i < last && move_to(a, start, &other, INFINITY, r))
            continue;
        for (const sc_saving *s = offered->items; s < offered->items + offered->count; s++) {
            other = r->taken;
            other.items[i] = *s;
            if (s->id == r->taken.items[i].id && s->choice < r->taken.items[i].choice)
                move_to(a, start, &other, r->plan.step_s * SC_SETTING_GAIN, r);
        }
    }
}

static void show_shortfall(sc_adviser *a, const sc_trial *trial)
{
    sc_plan plan;
    if (a->reply->ranking.candidates <= FEW_LAYOUTS && sc_trial_nearest(a->base, trial, &plan))
        sc_savings_keep(a, trial, plan);
}

/* Adds savings to `start` until the job fits, and offers that. If it never does, *taken has all. */
static bool climb(sc_adviser *a, const sc_trial *start, const sc_savings *offered,
                  sc_savings *taken)
{
    rung r = {.taken.count = 0};
    taken->count = 0;
    bool fits = start != &a->plain && move_to(a, start, taken, INFINITY, &r);
    while (!fits && sc_savings_take_leanest(a, start, offered, taken))
        fits = move_to(a, start, taken, INFINITY, &r);
    if (fits) {
        relax(a, start, offered, &r);
        sc_savings_keep(a, &r.trial, r.plan);
    }
    return fits;
}

/* Each of them alone, or else as few as fit together. */
static bool try_rung(sc_adviser *a, const sc_savings *offered, sc_savings *taken)
{
    return sc_savings_offer_each(a, offered) < INFINITY || climb(a, &a->plain, offered, taken);
}

static void advise_full_training(sc_adviser *a)
{
    sc_savings all, some, taken = {.count = 0};
    sc_savings_find(a, &a->plain, &all);
    keep_kind(&all, SC_KIND_JOB, &some);
    bool fits = sc_savings_offer_each(a, &some) < INFINITY;
    keep_kind(&all, SC_KIND_EXTRA, &some);
    if (try_rung(a, &some, &taken)) {
        fits = true;
    } else if (taken.count > 0) {
        const sc_trial trial = sc_savings_apply(&a->plain, &taken);
        show_shortfall(a, &trial);
    }
    const int n_extras = taken.count;
    keep_kind(&all, SC_KIND_NUMERICS, &some);
    if (try_rung(a, &some, &taken) || fits || climb(a, &a->plain, &all, &taken))
        return;
    const sc_trial trial = sc_savings_apply(&a->plain, &taken);
    if (taken.count > n_extras)
        show_shortfall(a, &trial);
}

/* They save nothing, but a framework may shard some models only with them. */
static void advise_master_weights(sc_adviser *a)
{
    const sc_job *job = &a->base->request.job;
    const sc_savings master = {{{SC_SETTING_master_weights, SC_MASTER_FP32, 1}}, 1};
    if (!job->lora && job->precision != SC_FP32 && !sc_job_has_master(job))
        sc_savings_offer_each(a, &master);
}

static void advise_adapters(sc_adviser *a, sc_quantization quantization)
{
    sc_trial start = a->plain;
    sc_savings all, extras, taken;
    sc_error unused;
    sc_given_set(&start.given, "lora", USUAL_RANK, &unused);
    if (quantization)
        sc_trial_choose(&start, SC_SETTING_quantize, (int)quantization);
    sc_savings_find(a, &start, &all);
    keep_kind(&all, SC_KIND_EXTRA, &extras);
    if (!climb(a, &start, &extras, &taken))
        show_shortfall(a, &start);
}

/* The nearest layout is the first rung, so that the others can be seen against it. */
static void show_search(sc_adviser *a)
{
    const sc_layout *l = &a->plan->layout;
    if (a->plain.options.choices.n_recompute || l->recompute.kind != SC_RECOMPUTE_FULL ||
        a->reply->ranking.candidates > FEW_LAYOUTS)
        return;
    sc_advice *advice = sc_adviser_keep(a, &a->plain, sc_plan_copy(a->plan), SC_ADVICE_LAYOUT,
                                        "which the search has tried");
    sc_advice_add_flag(advice, "recompute", "full");
    if (l->loss == SC_LOSS_CHUNKED && !a->plain.given.has[SC_SETTING_loss])
        sc_advice_add_flag(advice, "loss", "chunked");
}

void sc_advise_ladder(sc_adviser *a)
{
    show_search(a);
    advise_master_weights(a);
    advise_full_training(a);
    if (a->base->request.job.lora || !a->base->request.model)
        return;
    advise_adapters(a, SC_QUANTIZE_NONE);
    advise_adapters(a, SC_QUANTIZE_NF4);
}
