/* explain --conf: whether a conf.json will hang, why, and the repair. */
#include "cli/pipedream/commands.h"

#include "cli/output.h"
#include "io/conf_verdict.h"

const sc_flag_group sc_conf_flags = {
    "PipeDream",
    (const sc_flag[]){
        {"conf", "FILE", "says whether this conf.json hangs; give its graph as SOURCE", 0},
        {"minibatches", "N", "that a loader gives all of the first stage's ranks together", 0},
        {0}}};

static json_t *repair_json(const sc_verdict *v)
{
    sc_conf repaired = v->conf;
    repaired.warmups = v->safe;
    return sc_conf_json(&repaired);
}

/* Adds to `object`, which it takes. Where that is a PLAN, it has the repaired warm-ups. */
static void print_json(const sc_verdict *v, json_t *object)
{
    json_t *reasons = sc_notes_json(&v->reasons), *stages = json_array();
    for (int s = 0; s < v->conf.n_stages; s++)
        json_array_append_new(stages,
                              json_pack("{si si si}", "replicas", v->conf.replicas[s], "warmup",
                                        v->conf.warmups[s], "safe_warmup", v->safe[s]));
    json_t *own = json_pack("{sb sb so sI sI so so}", "hangs", v->outcome == SC_RUN_HANGS,
                            "completes", v->outcome == SC_RUN_COMPLETES && v->skips_checked,
                            "reasons", reasons, "minibatch_multiple", (json_int_t)v->multiple,
                            "minibatch_minimum", (json_int_t)v->minimum, "stages", stages, "repair",
                            v->repaired ? repair_json(v) : json_null());
    json_object_update_missing(object, own);
    json_decref(own);
    sc_print_json(object);
}

static void print_text(const sc_verdict *v, const char *path)
{
    static const char *const verdicts[] = {[SC_RUN_COMPLETES] = "will complete",
                                           [SC_RUN_MIXES] = "will mix up minibatches",
                                           [SC_RUN_HANGS] = "will hang"};
    if (v->outcome == SC_RUN_COMPLETES && !v->skips_checked)
        printf("%s has safe warm-ups, by a model of PipeDream's runtime.\nIt can still hang if a "
               "tensor skips a stage; to check that, give its graph as SOURCE.\n",
               path);
    else
        printf("%s %s, by a model of PipeDream's runtime.\n", path, verdicts[v->outcome]);
    for (int i = 0; i < v->reasons.count; i++)
        printf("  %s\n", v->reasons.lines[i]);
    if (v->repaired) {
        printf("To repair it, set\n  \"stage_to_depth_map\": {");
        for (int s = 0; s < v->conf.n_stages; s++)
            printf("%s\"%d\": %d", s ? ", " : "", s, v->safe[s]);
        printf("}\nEach stage then keeps one version of its weights more than its warm-up.\n");
    }
    if (v->skips != SC_RUN_COMPLETES)
        puts("Give this command's --json to 'stagecut export', which relays tensors through the "
             "stages.");
    sc_print_minibatch_rule(v->multiple, v->minimum);
}

static sc_status explain(const sc_args *args, sc_verdict *v, sc_graph_source *source,
                         sc_graph_plan *plan, sc_error *err)
{
    const char *path = sc_args_text(args, "conf");
    SC_TRY(sc_args_int(args, "minibatches", 1, INT32_MAX, &v->minibatches, err));
    SC_TRY(sc_verdict_of_conf(path, v, err));
    if (sc_args_n_operands(args) > 0) {
        SC_TRY(sc_graph_source_open(args, sc_args_operand(args, 0), source, err));
        SC_TRY(sc_verdict_add_graph(v, source, plan, err));
        SC_TRY(sc_graph_report_page(args, source, plan, err));
    } else if (sc_args_has(args, "report") || sc_args_has(args, "trace"))
        return sc_fail(
            err, SC_ERR_INPUT,
            "a conf.json alone has no times to draw; give its graph, with stage ids, and --report");
    if (sc_args_has(args, "json")) {
        print_json(v, plan->n_stages ? sc_graph_report_json(source, plan) : json_object());
        return SC_OK;
    }
    if (plan->n_stages)
        sc_graph_report_print(source, plan);
    print_text(v, path);
    return SC_OK;
}

sc_status sc_graph_command_conf(const sc_args *args, sc_error *err)
{
    sc_verdict v = {0};
    sc_graph_source source = {0};
    sc_graph_plan plan = {0};
    const sc_status status = explain(args, &v, &source, &plan, err);
    sc_graph_plan_free(&plan);
    sc_graph_source_free(&source);
    sc_verdict_free(&v);
    return status;
}
