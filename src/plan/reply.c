#include "plan/reply.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "framework/settings.h"
#include "plan/devices.h"
#include "plan/doubts.h"
#include "plan/extras.h"
#include "plan/fewer_kinds.h"
#include "plan/range.h"
#include "plan/refusal.h"
#include "plan/remedy.h"
#include "plan/window.h"

#include <string.h>

/* Whether the user or a run of this very job wanted the shard. Other jobs' shards are no gaps. */
static bool was_wanted(const sc_planner *p, sc_shard shard)
{
    const sc_choices *asked = &p->request.options.choices;
    const sc_profile *profile = p->request.profile;
    for (int64_t i = 0; i < profile->n_layers; i++) {
        const sc_job_row *job = sc_profile_job(profile, profile->layers[i].run);
        if (job->model == p->request.model_id &&
            memcmp(&profile->layers[i].shard, &shard, sizeof shard) == 0 &&
            sc_job_equal(&job->settings, &p->request.job))
            return true;
    }
    return asked->microbatch.count + asked->tp.count + asked->cp.count + asked->ep.count > 0;
}

static void warn_of_gaps(sc_planner *p, sc_ranking *ranking)
{
    int kept = 0;
    for (int i = 0; i < ranking->n_gaps; i++)
        if (was_wanted(p, ranking->gaps[i]))
            ranking->gaps[kept++] = ranking->gaps[i];
    if (kept == 0)
        return;
    char *remedy = sc_remedy_for_gaps(p, ranking->gaps, kept);
    sc_notes_add(&p->notes,
                 "some layouts are not ranked, since their layers were not all measured; %s",
                 remedy);
    free(remedy);
}

/* Plans again without the slow hosts: on as many healthy GPUs, and on those that would be left. */
static void weigh_stragglers(sc_planner *p, sc_query query, const sc_plan *best, const char *hosts,
                             int their_gpus, sc_slow_hosts *out)
{
    sc_problem healthy = p->problem;
    healthy.cluster.n_stragglers = 0;
    query = (sc_query){.problem = &healthy,
                       .choices = query.choices,
                       .global_batch = query.global_batch,
                       .top = 1};
    const int counts[] = {best->gpus_available, best->gpus_available - their_gpus};
    double steps_s[2] = {0};
    for (int i = 0; i < 2 && counts[i] > 0; i++) {
        sc_ranking ranking = sc_search_rank(&query, counts[i]);
        steps_s[i] = ranking.n_plans ? ranking.plans[0].step_s : 0;
        sc_ranking_free(&ranking);
    }
    char *without = sc_format(", and with --exclude %s (%d GPUs left) %s", hosts, counts[1],
                              steps_s[1] > 0 ? sc_label_seconds(steps_s[1]).text : "nothing fits");
    sc_notes_add(&p->notes,
                 "slow hardware on %s is priced in, at %s a step; with healthy replacements it "
                 "would be %s%s",
                 hosts, sc_label_seconds(best->step_s).text, sc_label_seconds(steps_s[0]).text,
                 counts[1] > 0 ? without : "");
    free(without);
    *out = (sc_slow_hosts){sc_strdup(hosts), steps_s[0], steps_s[1], counts[1]};
}

static void warn_of_stragglers(sc_planner *p, sc_query query, const sc_plan *best, sc_reply *reply)
{
    const int gpus = best->gpus_available;
    int count;
    char *hosts = sc_machines_slow_hosts(&p->machines, &p->fleet, 0, gpus, &count);
    if (count > 0)
        weigh_stragglers(p, query, best, hosts, count, &reply->slow);
    free(hosts);
    hosts = sc_machines_slow_hosts(&p->machines, &p->fleet, gpus, p->machines.n_ranks, &count);
    if (count > 0)
        sc_notes_add(&p->notes,
                     "slow hardware on %s is not priced in, since %d GPUs can do without it; "
                     "keep the job off it",
                     hosts, gpus);
    reply->avoid = count > 0 ? sc_strdup(hosts) : NULL;
    free(hosts);
}

/* Each kind's first GPUs are the plan's. */
static void warn_of_slow_kinds(sc_planner *p, const sc_plan *best, sc_reply *reply)
{
    const sc_used_kinds used = sc_layout_kinds(&best->layout, p);
    sc_text avoid = {0};
    for (const sc_used_kind *kind = used.of; kind < used.of + used.count; kind++) {
        const sc_planner *own = kind->planner;
        int count;
        char *hosts = sc_machines_slow_hosts(&own->machines, &own->fleet, 0, kind->gpus, &count);
        if (count > 0)
            sc_notes_add(&p->notes, "slow hardware on %s is priced in; --exclude plans without it",
                         hosts);
        free(hosts);
        hosts = sc_machines_slow_hosts(&own->machines, &own->fleet, kind->gpus,
                                       own->machines.n_ranks, &count);
        if (count > 0)
            sc_text_add(&avoid, "%s%s", avoid.length ? "," : "", hosts);
        free(hosts);
    }
    reply->avoid = avoid.data;
    if (reply->avoid)
        sc_notes_add(&p->notes,
                     "slow hardware on %s is not priced in, since the plan can do without it; keep "
                     "the job off it",
                     reply->avoid);
}

static void warn_of_tight_plans(sc_planner *p, const sc_ranking *ranking)
{
    const sc_plan *first = ranking->plans;
    const sc_tightest_rank tightest = sc_plan_tightest(first, p);
    const sc_cluster *cluster = tightest.cluster;
    const int64_t free_bytes = tightest.free_bytes;
    if (!sc_has_headroom(tightest))
        sc_notes_add(&p->notes,
                     "no plan on %d GPU%s leaves the headroom of %s free: the first leaves %s, and "
                     "may run out of memory; try it with 'stagecut check', or use more GPUs",
                     first->gpus_available, first->gpus_available > 1 ? "s" : "",
                     sc_label_bytes(cluster->headroom_bytes).text, sc_label_bytes(free_bytes).text);
}

static void choose_batch(sc_planner *p, int first, int gpus)
{
    sc_plan_options *options = &p->request.options;
    if (options->last_batch)
        options->global_batch = sc_window_choose(p, first, gpus);
}

/* Extras may favour another batch of a window, so that is chosen again. */
static sc_status choose_job(sc_planner *p, int gpus, sc_error *err)
{
    const sc_job before = p->request.job;
    const int first = p->request.options.global_batch;
    choose_batch(p, first, gpus);
    SC_TRY(sc_extras_choose(p, gpus, err));
    if (!sc_job_equal(&before, &p->request.job))
        choose_batch(p, first, gpus);
    return SC_OK;
}

/* Keeps each plan of a range once, with the further counts that it serves. */
static void merge_repeats(sc_ranking *ranking, const sc_ints *counts)
{
    int kept = 0;
    for (int i = 0; i < ranking->n_plans; i++)
        if (kept > 0 && ranking->plans[i].step_s == ranking->plans[kept - 1].step_s)
            sc_plan_free(&ranking->plans[i]);
        else
            ranking->plans[kept++] = ranking->plans[i];
    ranking->n_plans = kept;
    for (int i = kept - 1, end = counts->count, at = end; i >= 0; i--, end = at) {
        while (counts->values[--at] > ranking->plans[i].gpus_available)
            continue;
        ranking->plans[i].further_counts = (sc_ints){counts->values + at + 1, end - at - 1};
    }
}

sc_status sc_planner_rank(sc_planner *p, sc_reply *out, sc_error *err)
{
    sc_plan_options *options = &p->request.options;
    sc_ints *counts = &options->gpus;
    *out = (sc_reply){0};
    SC_TRY(sc_planner_hold_back(p, err));
    out->by_count = counts->count > 1;
    if (out->by_count && options->last_batch)
        return sc_fail(
            err, SC_ERR_INPUT,
            "--global-batch and --%s both have several values; give one of them just one",
            options->nodes.count ? "nodes" : "gpus");
    if (counts->count == 0 && p->machines.gpus == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "--gpus is missing; give the number of devices to plan for, or --nodes");
    if (counts->count == 0)
        SC_APPEND(counts->values, counts->count, p->machines.gpus);
    const int gpus = counts->values[counts->count - 1];
    SC_TRY(choose_job(p, gpus, err));
    const sc_query query = {.problem = &p->problem,
                            .choices = &options->choices,
                            .global_batch = options->global_batch,
                            .top = options->top,
                            .exhaustive = options->exhaustive,
                            .variants = options->variants && !out->by_count};
    sc_ranking *ranking = &out->ranking;
    *ranking = out->by_count ? sc_search_morph(&query, counts) : sc_search_rank(&query, gpus);
    if (ranking->n_plans == 0)
        return sc_refuse_ranking(p, &query, gpus, ranking, &out->nearest, &out->fewest_gpus, err);

    if (out->by_count)
        merge_repeats(ranking, counts);
    out->has_alone = p->n_kinds > 1 && !options->placement;
    if (out->has_alone)
        sc_plan_fewer_kinds(p, &query, ranking, out->alone_s);
    sc_plans_set_ranges(&p->problem, ranking->plans, ranking->n_plans);
    if (ranking->plans->gpus_available > counts->values[0])
        sc_notes_add(&p->notes, "nothing fits on fewer than %d GPUs",
                     ranking->plans[0].gpus_available);
    sc_warn_of_doubts(p, &ranking->plans[out->by_count ? ranking->n_plans - 1 : 0]);
    warn_of_gaps(p, ranking);
    warn_of_tight_plans(p, ranking);
    if (p->kinds)
        warn_of_slow_kinds(p, ranking->plans, out);
    else if (!out->by_count)
        warn_of_stragglers(p, query, ranking->plans, out);
    return SC_OK;
}

void sc_reply_free(sc_reply *reply)
{
    sc_ranking_free(&reply->ranking);
    sc_plan_free(&reply->nearest);
    free(reply->slow.hosts);
    free(reply->avoid);
}
