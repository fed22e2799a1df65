/* explain --conf: whether a conf.json will hang, why, and the repair. */
#include "cli/pipedream/commands.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cli/output.h"
#include "io/conf_file.h"
#include "pipedream/graph_skips.h"

const sc_flag_group sc_conf_flags = {
    "PipeDream",
    (const sc_flag[]){
        {"conf", "FILE", "says whether this conf.json hangs; give its graph as SOURCE", 0},
        {"minibatches", "N", "that a loader gives all of the first stage's ranks together", 0},
        {0}}};

typedef struct {
    sc_conf conf;
    int *safe; /* the least warm-ups that complete, and are no less than the file's */
    bool repaired;
    sc_run_outcome outcome, skips; /* in all; of the tensors that skip a stage */
    bool skips_checked;
    int minibatches; /* 0 if not given */
    int64_t multiple, minimum;
    sc_notes reasons;
} verdict;

static void judge(verdict *v)
{
    const sc_conf *conf = &v->conf;
    const int n = conf->n_stages, *replicas = conf->replicas, *warmups = conf->warmups;
    v->outcome = sc_warmup_judge(replicas, warmups, n, &v->reasons);
    v->repaired = v->outcome != SC_RUN_COMPLETES;
    v->safe = sc_copy(warmups, n, sizeof *warmups);
    sc_warmup_repair(replicas, n, v->safe);
    v->multiple = sc_minibatch_multiple(replicas, n);
    v->minimum = sc_minibatch_minimum(replicas, v->safe, n);
    if (v->minibatches % v->multiple != 0)
        sc_notes_add(&v->reasons,
                     "%d minibatches cannot be shared evenly among the pairs of ranks; use %lld",
                     v->minibatches,
                     (long long)SC_MAX(v->minibatches / v->multiple * v->multiple, v->minimum));
    else if (v->minibatches && v->minibatches < v->minimum)
        sc_notes_add(&v->reasons, "%d minibatches do not cover the warm-up; use %lld",
                     v->minibatches, (long long)v->minimum);
    if (v->reasons.count)
        v->outcome = SC_RUN_HANGS;
}

/* The graph's stage ids number the modules. Ranks fill the nodes in order. */
static sc_status price(const verdict *v, sc_graph_source *source, sc_graph_plan *plan,
                       sc_error *err)
{
    const sc_conf *conf = &v->conf;
    const sc_graph *graph = &source->graph;
    *plan = (sc_graph_plan){.stage_of = sc_alloc(graph->n_nodes, sizeof(int)),
                            .stages = sc_alloc(conf->n_stages, sizeof(sc_graph_stage)),
                            .n_stages = conf->n_stages};
    int n_modules = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        n_modules = SC_MAX(n_modules, graph->nodes[i].stage + 1);
    if (n_modules == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s has no stage ids; give the graph that the optimizer or 'stagecut "
                       "export' wrote",
                       source->name);
    if (n_modules + 1 != conf->stage_of_module.count)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s has %d stages and the loss, but module_to_stage_map has %d entries; "
                       "give the graph that the conf.json was made for",
                       source->name, n_modules, conf->stage_of_module.count);
    for (int i = 0; i < graph->n_nodes; i++) {
        const int module = graph->nodes[i].stage;
        plan->stage_of[i] = module < 0 ? -1 : conf->stage_of_module.values[module];
    }
    SC_TRY(sc_graph_check_stages(graph, plan->stage_of, err));
    for (int s = 0; s < conf->n_stages; s++) {
        sc_graph_stage *stage = &plan->stages[s];
        *stage = (sc_graph_stage){
            .replicas = conf->replicas[s], .warmup = v->safe[s], .first_gpu = SC_MAX_GRAPH_GPUS};
        for (int i = 0; i < stage->replicas; i++) {
            stage->first_gpu = SC_MIN(stage->first_gpu, conf->ranks[s].values[i]);
            stage->last_gpu = SC_MAX(stage->last_gpu, conf->ranks[s].values[i]);
        }
    }
    sc_graph_plan_price(graph, &source->problem, plan);
    source->problem.gpus = SC_MAX(source->problem.gpus, plan->gpus);
    return SC_OK;
}

static json_t *repair_json(const verdict *v)
{
    sc_conf repaired = v->conf;
    repaired.warmups = v->safe;
    return sc_conf_json(&repaired);
}

/* Adds to `object`, which it takes. Where that is a PLAN, it has the repaired warm-ups. */
static void print_json(const verdict *v, json_t *object)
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

static void print_text(const verdict *v, const char *path)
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

static sc_status explain(const sc_args *args, verdict *v, sc_graph_source *source,
                         sc_graph_plan *plan, sc_error *err)
{
    const char *path = sc_args_text(args, "conf");
    SC_TRY(sc_args_int(args, "minibatches", 1, INT32_MAX, &v->minibatches, err));
    SC_TRY(sc_conf_read(path, &v->conf, err));
    judge(v);
    if (sc_args_n_operands(args) > 0) {
        SC_TRY(sc_graph_source_open(args, sc_args_operand(args, 0), source, err));
        SC_TRY(price(v, source, plan, err));
        v->skips =
            sc_graph_judge_skips(&source->graph, plan->stage_of, v->conf.replicas, &v->reasons);
        v->outcome = SC_MAX(v->outcome, v->skips);
    }
    v->skips_checked = plan->n_stages > 0 || v->conf.n_stages < 3;
    if (plan->n_stages)
        SC_TRY(sc_graph_report_page(args, source, plan, err));
    else if (sc_args_has(args, "report") || sc_args_has(args, "trace"))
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
    verdict v = {0};
    sc_graph_source source = {0};
    sc_graph_plan plan = {0};
    const sc_status status = explain(args, &v, &source, &plan, err);
    sc_graph_plan_free(&plan);
    sc_graph_source_free(&source);
    sc_notes_free(&v.reasons);
    sc_conf_free(&v.conf);
    free(v.safe);
    return status;
}
