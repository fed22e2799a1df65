#include "plan/doubts.h"

#include "base/arith.h"
#include "plan/devices.h"
#include "profile/stand_ins.h"

#define WORTH_SAYING 0.01 /* of a step */

static void warn_of_stand_ins(const sc_planner *planner, sc_notes *notes)
{
    for (sc_tier tier = 0; tier < SC_N_TIERS; tier++)
        if (sc_links_stand_in(planner->links, tier))
            sc_notes_add(notes,
                         "links %s were not measured, so they are an estimate (%s); profile on "
                         "%s, or give %s--bandwidth",
                         sc_tiers[tier].where, sc_links_stand_in(planner->links, tier),
                         tier == SC_TIER_NETWORK && planner->problem.cluster.nvlink_domain
                             ? "two NVLink domains"
                             : sc_tiers[tier].to_measure,
                         tier == SC_TIER_NETWORK ? "--network or " : "");
}

static void warn_of_nodes(const sc_planner *planner, int nodes, const sc_plan *plan,
                          sc_notes *notes)
{
    const int measured = sc_links_measured_nodes(planner->links);
    const double *range_s = plan->range_s[SC_DOUBT_NODES];
    const bool matters = range_s[1] - range_s[0] >= WORTH_SAYING * plan->step_s;
    if (!planner->request.profile || planner->request.options.bytes_per_s[SC_TIER_NETWORK] > 0 ||
        planner->request.options.network_bytes_per_s > 0 || (nodes <= measured && !matters))
        return;
    if (matters)
        sc_notes_add(notes,
                     "links on %d nodes are extrapolated from %s%d, so a step of %s may take from "
                     "%s to %s; profile on more nodes to narrow that",
                     nodes, nodes <= measured ? "fewer than " : "", SC_MIN(measured, nodes),
                     sc_label_seconds(plan->step_s).text, sc_label_seconds(range_s[0]).text,
                     sc_label_seconds(range_s[1]).text);
    else
        sc_notes_add(notes,
                     "links on %d nodes are extrapolated from %d, which moves this step by under "
                     "%.0f%%",
                     nodes, measured, 100 * WORTH_SAYING);
}

static void warn_of_links(sc_planner *planner, const sc_plan *plan)
{
    const sc_used_kinds used = sc_layout_kinds(&plan->layout, planner);
    for (const sc_used_kind *kind = used.of; kind < used.of + used.count; kind++) {
        sc_notes own = {0};
        warn_of_stand_ins(kind->planner, &own);
        warn_of_nodes(kind->planner, kind->nodes, plan, &own);
        for (int i = 0; i < own.count; i++)
            sc_notes_add(&planner->notes, "%s%s%s", planner->kinds ? kind->name : "",
                         planner->kinds ? ": " : "", own.lines[i]);
        sc_notes_free(&own);
    }
}

static void warn_of_noise(sc_planner *planner, const sc_plan *plan)
{
    const double *range_s = plan->range_s[SC_DOUBT_NOISE];
    if (range_s[1] - plan->step_s >= WORTH_SAYING * plan->step_s)
        sc_notes_add(&planner->notes,
                     "some points stayed noisy, so a step of %s may take from %s to %s "
                     "(%+.0f%% to %+.0f%%); profile again with --remeasure on an idle machine",
                     sc_label_seconds(plan->step_s).text, sc_label_seconds(range_s[0]).text,
                     sc_label_seconds(range_s[1]).text, 100 * (range_s[0] / plan->step_s - 1),
                     100 * (range_s[1] / plan->step_s - 1));
}

static void warn_of_waiver(sc_planner *planner, const sc_plan *plan)
{
    const sc_request *r = &planner->request;
    if (!r->options.waived_rule)
        return;
    const sc_rule_facts facts = sc_rule_facts_of(
        r->model, &r->job, planner->problem.costs->n_cutpoints, r->options.global_batch);
    const sc_rule *broken = sc_rule_broken(&facts, &plan->layout);
    if (broken)
        sc_notes_add(&planner->notes,
                     "this only prices the rule '%s' (%s): %s will not launch the plan, and "
                     "'stagecut export' refuses it",
                     broken->name, broken->reason, facts.framework->traits.name);
}

static void warn_of_kernels(sc_planner *planner, const sc_plan *plan)
{
    const sc_used_kinds used = sc_layout_kinds(&plan->layout, planner);
    const sc_job settings = sc_layout_settings(&plan->layout, &planner->request.job);
    for (int i = 0; i < used.count; i++) {
        const sc_request *r = &used.of[i].planner->request;
        if (r->model && r->class_row && !r->class_row->shares_memory)
            sc_note_stand_in_kernels(&settings, plan->layout.mesh.cp, &planner->notes);
    }
}

void sc_warn_of_doubts(sc_planner *planner, const sc_plan *plan)
{
    warn_of_links(planner, plan);
    warn_of_noise(planner, plan);
    warn_of_waiver(planner, plan);
    warn_of_kernels(planner, plan);
}
