#include "cli/plan/ranking.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cli/output.h"
#include "cli/pictures.h"
#include "cli/plan/doubts.h"
#include "cli/plan/text.h"
#include "framework/settings.h"
#include "model/lower.h"
#include "plan/range.h"

#include <string.h>

static void add_state_fact(const sc_planner *p, int gpus, sc_text *text)
{
    sc_model_size size;
    sc_error ignored;
    if (!p->source.model || sc_model_size_of(p->source.model, &size, &ignored) != SC_OK)
        return;
    const double each = sc_plan_flags_state_bytes(&p->flags, &p->source.job);
    const double state = each * (double)size.parameters,
                 room = (double)p->problem.cluster.memory_bytes * gpus;
    if (state > room && room >= 0x1p30)
        sc_text_add(text,
                    "; state alone is %.1f GiB at %g bytes a parameter, against %.1f GiB in all",
                    state / 0x1p30, each, room / 0x1p30);
}

static sc_status refuse_for_memory(const sc_planner *p, const sc_query *query, int gpus,
                                   const sc_plan *nearest, json_t *document, sc_error *err)
{
    int tried_up_to;
    const int fewest = sc_search_fewest_gpus(query, gpus, &tried_up_to);
    const int64_t limit = p->problem.cluster.memory_bytes;
    char *layout = sc_layout_describe(&nearest->layout);
    sc_text text = {0};
    sc_text_add(&text, "no plan fits in %d x %s: the nearest (%s) misses by %s in stage %d", gpus,
                sc_label_bytes(limit).text, layout,
                sc_label_bytes(nearest->peak_bytes - limit).text, nearest->fullest_rank);
    add_state_fact(p, gpus, &text);
    if (fewest)
        sc_text_add(&text, "; %d GPUs would do", fewest);
    else
        sc_text_add(&text,
                    "; no count up to %d GPUs would do either, so use more --memory, a shorter "
                    "--seq-len or fewer layout flags",
                    tried_up_to);
    sc_error_set(err, "%s", text.data);
    if (document) {
        json_object_set_new(document, "nearest", sc_plan_json(nearest, &p->context, false));
        json_object_set_new(document, "fewest_gpus", fewest ? json_integer(fewest) : json_null());
    }
    free(text.data);
    free(layout);
    return SC_ERR_NO_FIT;
}

static sc_status refuse_for_rules(const sc_planner *p, const sc_ranking *ranking, int gpus,
                                  sc_error *err)
{
    if (ranking->n_rejections == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "no layout on %d GPUs agrees with the layout flags: dp x tp x pp x cp "
                       "cannot exceed --gpus, and --split needs pp x chunks stages; change them",
                       gpus);
    sc_text text = {0};
    sc_status status = SC_ERR_INPUT;
    for (int i = 0; i < ranking->n_rejections; i++) {
        const sc_rejection *r = &ranking->rejections[i];
        if (strcmp(r->name, "out-of-memory") == 0)
            status = SC_ERR_NO_FIT;
        if (ranking->n_gaps == 0 || strcmp(r->name, "not-measured") == 0)
            sc_text_add(&text, "%s%s (rule '%s')", text.length ? "; " : "", r->reason, r->name);
    }
    char *remedy = ranking->n_gaps
                       ? sc_planner_remedy(p, ranking->gaps, ranking->n_gaps)
                       : sc_strdup(status == SC_ERR_NO_FIT
                                       ? "profile smaller pieces, with --microbatch or --tp"
                                       : "change the flags that these concern");
    sc_error_set(err, "no layout of %s on %d GPUs is possible: %.600s; %s", p->source.model_name,
                 gpus, text.data, remedy);
    free(remedy);
    free(text.data);
    return ranking->n_gaps ? SC_ERR_INPUT : status;
}

static sc_status refuse(const sc_planner *p, const sc_query *query, const sc_ranking *ranking,
                        int gpus, json_t *document, sc_error *err)
{
    sc_plan nearest;
    if (!sc_search_nearest(query, gpus, &nearest))
        return refuse_for_rules(p, ranking, gpus, err);
    nearest.gpus_available = gpus;
    const sc_status status = refuse_for_memory(p, query, gpus, &nearest, document, err);
    sc_plan_free(&nearest);
    return status;
}

/* Whether the user or a run of this very job wanted the shard. Other jobs' shards are no gaps. */
static bool was_wanted(const sc_planner *p, sc_shard shard)
{
    const sc_choices *asked = &p->flags.choices;
    const sc_profile *profile = p->source.profile;
    for (int64_t i = 0; i < profile->n_layers; i++) {
        const sc_job_row *job = sc_profile_job(profile, profile->layers[i].run);
        if (job->model == p->source.model_id &&
            memcmp(&profile->layers[i].shard, &shard, sizeof shard) == 0 &&
            sc_job_equal(&job->settings, &p->source.job))
            return true;
    }
    return asked->microbatch.count + asked->tp.count + asked->cp.count + asked->ep.count > 0;
}

static void warn_of_gaps(const sc_planner *p, sc_ranking *ranking)
{
    int kept = 0;
    for (int i = 0; i < ranking->n_gaps; i++)
        if (was_wanted(p, ranking->gaps[i]))
            ranking->gaps[kept++] = ranking->gaps[i];
    if (kept == 0)
        return;
    char *remedy = sc_planner_remedy(p, ranking->gaps, kept);
    sc_print_warning("some layouts are not ranked, since their layers were not all measured; %s",
                     remedy);
    free(remedy);
}

/* Plans again without the slow hosts: on as many healthy GPUs, and on those that would be left. */
static void weigh_stragglers(const sc_planner *p, sc_query query, const sc_plan *best,
                             const char *hosts, int their_gpus, json_t *document)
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
    sc_print_warning("slow hardware on %s is priced in, at %s a step; with healthy replacements it "
                     "would be %s%s",
                     hosts, sc_label_seconds(best->step_s).text, sc_label_seconds(steps_s[0]).text,
                     counts[1] > 0 ? without : "");
    free(without);
    if (document)
        json_object_set_new(document, "stragglers",
                            json_pack("{so sf si so}", "exclude", sc_json_text(hosts),
                                      "replaced_step_s", steps_s[0], "gpus_left", counts[1],
                                      "excluded_step_s",
                                      steps_s[1] > 0 ? json_real(steps_s[1]) : json_null()));
}

static void warn_of_stragglers(const sc_planner *p, sc_query query, const sc_plan *best,
                               json_t *document)
{
    const int gpus = best->gpus_available;
    int count;
    char *hosts = sc_machines_slow_hosts(&p->machines, &p->fleet, 0, gpus, &count);
    if (count > 0)
        weigh_stragglers(p, query, best, hosts, count, document);
    free(hosts);
    hosts = sc_machines_slow_hosts(&p->machines, &p->fleet, gpus, p->machines.n_ranks, &count);
    if (count > 0)
        sc_print_warning("slow hardware on %s is not priced in, since %d GPUs can do without it; "
                         "keep the job off it",
                         hosts, gpus);
    free(hosts);
}

static void add_json(const sc_planner *p, const sc_ranking *ranking, bool by_count,
                     json_t *document)
{
    json_t *plans = json_array(), *rejected = json_object();
    for (int i = 0; i < ranking->n_plans; i++) {
        json_t *plan = sc_plan_json(&ranking->plans[i], &p->context, false);
        if (!by_count)
            json_object_set_new(plan, "ties_with_best",
                                json_boolean(sc_plans_tie(ranking->plans, &ranking->plans[i])));
        json_array_append_new(plans, plan);
    }
    for (int i = 0; i < ranking->n_rejections; i++)
        json_object_set_new(rejected, ranking->rejections[i].name,
                            json_integer(ranking->rejections[i].count));
    json_object_set_new(document, "plans", plans);
    json_object_set_new(document, "searched",
                        json_pack("{sI sI sI so}", "candidates", (json_int_t)ranking->candidates,
                                  "simulated", (json_int_t)ranking->simulated, "replayed",
                                  (json_int_t)ranking->replayed, "rejected", rejected));
}

static sc_status rank(const sc_args *args, sc_planner *p, json_t *document, sc_error *err)
{
    sc_ints *counts = &p->flags.gpus;
    if (counts->count == 0 && p->machines.gpus == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "--gpus is missing; give the number of devices to plan for");
    if (counts->count == 0)
        SC_APPEND(counts->values, counts->count, p->machines.gpus);
    const bool by_count = counts->count > 1;
    const int gpus = counts->values[counts->count - 1];
    const sc_query query = {&p->problem,
                            &p->flags.choices,
                            p->flags.global_batch,
                            p->flags.top,
                            sc_args_has(args, "exhaustive"),
                            sc_args_has(args, "variants") && !by_count};
    sc_ranking ranking = by_count ? sc_search_morph(&query, counts) : sc_search_rank(&query, gpus);
    sc_plans_set_ranges(&p->problem, ranking.plans, ranking.n_plans);

    if (document)
        add_json(p, &ranking, by_count, document);
    const sc_plan_list list = {ranking.plans, ranking.n_plans, by_count};
    const sc_status status = ranking.n_plans ? sc_pictures_write(args, p, &list, err)
                                             : refuse(p, &query, &ranking, gpus, document, err);
    if (status == SC_OK && !document) {
        sc_planner_print_heading(p, sc_plan_list_gpus(&list).text);
        sc_print_ranking(&ranking, &p->context, by_count);
    }
    if (status == SC_OK) {
        if (ranking.n_plans < counts->count)
            sc_print_warning("nothing fits on fewer than %d GPUs", ranking.plans[0].gpus_available);
        sc_warn_of_doubts(p, &ranking.plans[by_count ? ranking.n_plans - 1 : 0]);
        warn_of_gaps(p, &ranking);
        if (!by_count)
            warn_of_stragglers(p, query, ranking.plans, document);
    }
    sc_ranking_free(&ranking);
    return status;
}

sc_status sc_planning_rank(const sc_args *args, const char *source, sc_id run, json_t *document,
                           sc_error *err)
{
    sc_planner planner;
    sc_status status = sc_planner_open(args, source, run, &planner, err);
    if (status == SC_OK)
        status = rank(args, &planner, document, err);
    sc_planner_close(&planner);
    return status;
}
