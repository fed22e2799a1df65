#include "plan/variants.h"

#include "base/arith.h"
#include "framework/settings.h"
#include "model/transformer.h"

#define UNPRICED_S 1e4 /* what a variant counts for that cannot be priced */
#define LEAST_GAIN_S 1e-9

typedef struct {
    sc_costs *costs;
    sc_layout best; /* with the quickest variant of the settings so far */
    sc_ranked_variant *variants;
    int count, so_far; /* the second: before the setting at hand */
} ranker;

/* The framework's other values of a setting that the job leaves to the search, as bits. */
static unsigned other_values(const sc_job *job, sc_setting_id id)
{
    const sc_setting *setting = &sc_settings[id];
    unsigned values = sc_framework_offers(job, id) & ~SC_BIT(sc_setting_choice(setting, job));
    for (int value = 0; setting->choices[value]; value++)
        if (sc_setting_kind_of(id, value) != SC_KIND_LAYOUT)
            values &= ~SC_BIT(value);
    return *(const int *)((const char *)job + setting->offset) ? 0 : values;
}

/* Adds each variant so far again, with the values that `change` has. */
static void add_change(ranker *r, sc_variant change)
{
    sc_layout layout = r->best;
    layout.variant = sc_variant_changed(layout.variant, change);
    const sc_shard_cost *base = sc_layout_cost(r->costs, &r->best),
                        *cost = sc_layout_cost(r->costs, &layout);
    const bool has_base = base->coverage == SC_COVERED, has_cost = cost->coverage == SC_COVERED;
    if (!has_cost && !change.tp_overlap)
        return;
    double extra_s = has_cost ? cost->total_s - (has_base ? base->total_s : UNPRICED_S) : 0;
    if (change.tp_overlap) /* It is never slower, even where it gains nothing that we price. */
        extra_s = sc_smaller(extra_s, -LEAST_GAIN_S);
    for (int i = 0; i < r->so_far; i++) {
        sc_ranked_variant *next = &r->variants[r->count++];
        *next = r->variants[i];
        next->variant = sc_variant_changed(next->variant, change);
        next->extra_s += extra_s;
        if (has_base && has_cost) {
            next->extra_forward_s += cost->forward_s - base->forward_s;
            next->extra_sent_s += cost->sent_s - base->sent_s;
            next->extra_saved_bytes += cost->saved_bytes - base->saved_bytes;
            next->extra_unselected_bytes += cost->unselected_bytes - base->unselected_bytes;
            next->extra_working_bytes += cost->working_bytes - base->working_bytes;
            next->extra_layer_bytes += cost->largest_layer_bytes - base->largest_layer_bytes;
        }
    }
}

/* Sorts them. Of equal ones the plainer, which was added first, stays ahead. */
static void end_setting(ranker *r)
{
    for (; r->so_far < r->count; r->so_far++) {
        const sc_ranked_variant moving = r->variants[r->so_far];
        int at = r->so_far;
        for (; at > 0 && moving.extra_s < r->variants[at - 1].extra_s; at--)
            r->variants[at] = r->variants[at - 1];
        r->variants[at] = moving;
    }
    r->best.variant = r->variants->variant;
}

/* It needs its peers' memory mapped over NVLink, on every kind that a stage may run on. */
static bool can_overlap_tp(const sc_problem *problem, int tp)
{
    for (int kind = 0; kind < sc_problem_kinds(problem); kind++) {
        const sc_cost_sources *sources = &sc_problem_costs(problem, kind)->sources;
        if (!sources->hardware || !sc_hardware_has_nvlink(sources->hardware) ||
            tp > SC_MAX(sources->gpus_per_node, sources->nvlink_domain))
            return false;
    }
    return other_values(&problem->costs->sources.job, SC_SETTING_tp_overlap) &
           SC_BIT(SC_SWITCH_YES);
}

static void add_cp_kinds(ranker *r)
{
    for (unsigned left = other_values(&r->costs->sources.job, SC_SETTING_cp_kind); left;
         left &= left - 1)
        add_change(r, (sc_variant){.cp_kind = (sc_cp_kind)__builtin_ctz(left)});
}

/* The dispatcher and the overlap both concern the experts' traffic, so each pair is priced. */
static void add_expert_variants(ranker *r)
{
    const sc_job *job = &r->costs->sources.job;
    const bool may_overlap = r->best.mesh.ep > 1 && r->costs->sources.hardware &&
                             other_values(job, SC_SETTING_ep_overlap) & SC_BIT(SC_SWITCH_YES);
    const unsigned others = other_values(job, SC_SETTING_dispatcher);
    for (int overlaps = 0; overlaps <= may_overlap; overlaps++)
        for (unsigned left = others | (overlaps ? SC_BIT(r->best.variant.dispatcher) : 0); left;
             left &= left - 1)
            add_change(r, (sc_variant){.dispatcher = (sc_dispatcher)__builtin_ctz(left),
                                       .ep_overlap = overlaps ? SC_SWITCH_YES : 0});
}

/* Even with no experts' traffic, Megatron-LM's dispatchers hold different copies. */
static bool dispatches_alone(const sc_costs *costs)
{
    const sc_transformer *t = costs->sources.model->transformer;
    return t && t->experts.experts > 0 && sc_job_traits(&costs->sources.job)->add_extra_bytes;
}

/* The experts' come last, since their overlap pays only while the host keeps up. */
int sc_variants_rank(const sc_problem *problem, sc_costs *costs, const sc_layout *layout,
                     sc_ranked_variant *out)
{
    const sc_mesh mesh = layout->mesh;
    ranker r = {costs, *layout, out, 1, 1};
    *out = (sc_ranked_variant){.variant = layout->variant};
    if (!costs->sources.model)
        return 1;
    if (mesh.tp > 1 && can_overlap_tp(problem, mesh.tp))
        add_change(&r, (sc_variant){.tp_overlap = SC_SWITCH_YES});
    end_setting(&r);
    if (mesh.cp > 1)
        add_cp_kinds(&r);
    end_setting(&r);
    if (mesh.ep * sc_mesh_etp(mesh) > 1 || dispatches_alone(costs))
        add_expert_variants(&r);
    end_setting(&r);
    return r.count;
}

bool sc_variant_has_leanest_layers(const sc_ranked_variant *variants, int count, int place)
{
    for (int i = 0; i < count; i++) {
        const sc_ranked_variant *a = &variants[i], *b = &variants[place];
        const double saved = a->extra_saved_bytes - b->extra_saved_bytes,
                     unselected = a->extra_unselected_bytes - b->extra_unselected_bytes,
                     working = a->extra_working_bytes - b->extra_working_bytes;
        if (saved <= 0 && unselected <= 0 && working <= 0 &&
            (i < place || saved + unselected + working < 0))
            return false;
    }
    return true;
}
