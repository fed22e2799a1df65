#include "cli/plan/ranking.h"

#include "cli/output.h"
#include "cli/pictures.h"
#include "cli/plan/source.h"
#include "cli/plan/text.h"
#include "plan/reply.h"

static void add_json(const sc_planner *p, const sc_reply *reply, json_t *document)
{
    const sc_ranking *ranking = &reply->ranking;
    json_t *plans = json_array(), *rejected = json_object();
    for (int i = 0; i < ranking->n_plans; i++) {
        json_t *plan = sc_plan_json(&ranking->plans[i], p, false);
        if (!reply->by_count)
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
    if (reply->nearest.cut)
        json_object_update_new(
            document,
            json_pack("{so so}", "nearest", sc_plan_json(&reply->nearest, p, false), "fewest_gpus",
                      reply->fewest_gpus ? json_integer(reply->fewest_gpus) : json_null()));
    const sc_slow_hosts *slow = &reply->slow;
    if (slow->hosts)
        json_object_set_new(document, "stragglers",
                            json_pack("{so sf si so}", "exclude", sc_json_text(slow->hosts),
                                      "replaced_step_s", slow->replaced_step_s, "gpus_left",
                                      slow->gpus_left, "excluded_step_s",
                                      sc_json_known(slow->excluded_step_s)));
    if (reply->avoid)
        json_object_set_new(document, "avoid", sc_json_text(reply->avoid));
}

static sc_status rank(const sc_args *args, sc_planner *p, json_t *document, sc_error *err)
{
    sc_reply reply;
    sc_status status = sc_planner_rank(p, &reply, err);
    const sc_plan_list list = {reply.ranking.plans, reply.ranking.n_plans, reply.by_count};
    if (document)
        add_json(p, &reply, document);
    if (status == SC_OK)
        status = sc_pictures_write(args, p, &list, err);
    if (status == SC_OK && !document) {
        sc_planner_print_heading(p, sc_plan_list_gpus(&list).text);
        sc_print_ranking(&reply.ranking, p, reply.by_count);
    }
    sc_reply_free(&reply);
    return status;
}

sc_status sc_planning_rank(const sc_args *args, const char *source, sc_id run, json_t *document,
                           sc_error *err)
{
    sc_planner planner;
    sc_status status = sc_planner_from_flags(args, source, run, &planner, err);
    if (status == SC_OK)
        status = rank(args, &planner, document, err);
    sc_print_notes(&planner.notes);
    sc_planner_close(&planner);
    return status;
}
