#include "io/graph_plan_file.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "base/map.h"
#include "framework/framework.h"
#include "io/graph_file.h"

#define REMEDY "; plan again"

json_t *sc_graph_json(const char *name, const sc_graph *graph)
{
    const sc_graph_load total = sc_graph_total(graph);
    return json_pack("{so si sf sI sI}", "model", sc_json_text(name), "nodes", graph->n_nodes,
                     "compute_s", total.compute_s, "parameter_bytes",
                     (json_int_t)sc_whole(total.parameter_bytes), "activation_bytes",
                     (json_int_t)sc_whole(total.activation_bytes));
}

json_t *sc_stored_graphs_json(const sc_profile *profile)
{
    json_t *graphs = json_array();
    for (const sc_model_row *m = profile->models; m < profile->models + profile->n_models; m++) {
        sc_graph graph = {0};
        sc_error ignored;
        if (sc_graph_is_stored_in(m) && sc_graph_restore(m, &graph, &ignored) == SC_OK)
            json_array_append_new(graphs, sc_graph_json(m->name, &graph));
        sc_graph_free(&graph);
    }
    return graphs;
}

/* A graph has no cutpoints of its own, so `first` and `last` count the layers stage by stage. */
static json_t *stages_json(const sc_graph *graph, const sc_graph_plan *plan)
{
    json_t *stages = json_array();
    for (int s = 0, first = 0; s < plan->n_stages; s++) {
        const sc_graph_stage *stage = &plan->stages[s];
        json_t *layers = json_array();
        for (int i = 0; i < graph->n_nodes; i++)
            if (plan->stage_of[i] == s)
                json_array_append_new(layers, sc_json_text(graph->nodes[i].id));
        const int end = first + (int)json_array_size(layers);
        json_array_append_new(
            stages,
            json_pack("{si si si si si sI sf sf sf sI sI sI so}", "first", first, "last", end - 1,
                      "replicas", stage->replicas, "warmup", stage->warmup, "first_gpu",
                      stage->first_gpu, "peak_bytes", (json_int_t)stage->peak_bytes, "compute_s",
                      stage->load.compute_s, "work_s", stage->work_s, "transfer_s",
                      stage->transfer_s, "parameter_bytes",
                      (json_int_t)sc_whole(stage->load.parameter_bytes), "activation_bytes",
                      (json_int_t)sc_whole(stage->load.activation_bytes), "output_bytes",
                      (json_int_t)sc_whole(stage->output_bytes), "layers", layers));
        first = end;
    }
    return stages;
}

json_t *sc_graph_plan_json(const char *name, const sc_graph *graph, const sc_graph_problem *problem,
                           const sc_graph_plan *plan)
{
    char *text = sc_graph_format(graph, false);
    json_t *cluster = json_pack(
        "{si so sI s[ff]}", "gpus_per_node", problem->gpus_per_node, "memory_bytes",
        problem->memory_bytes < SC_NO_LIMIT ? json_integer(problem->memory_bytes) : json_null(),
        "reserve_bytes", (json_int_t)problem->reserve_bytes, "bandwidth",
        problem->bytes_per_s[SC_TIER_NODE], problem->bytes_per_s[SC_TIER_NETWORK]);
    json_t *object = json_pack(
        "{si si si si si si si si si sn sn sn si ss ss sf sI sb sI sI so s{so} s{ss} so so}",
        "format_version", SC_PLAN_FORMAT, "gpus", plan->gpus, "gpus_available", problem->gpus, "dp",
        plan->stages[0].replicas, "tp", 1, "pp", plan->n_stages, "cp", 1, "ep", 1, "chunks", 1,
        "microbatch", "microbatches", "global_batch", "zero", 0, "recompute", "none", "schedule",
        "1f1b", "step_s", plan->step_s, "peak_bytes", (json_int_t)plan->peak_bytes, "fits",
        plan->fits, "minibatch_multiple", (json_int_t)plan->minibatch_multiple, "minibatch_minimum",
        (json_int_t)plan->minibatch_minimum, "stages", stages_json(graph, plan), "model", "name",
        sc_json_text(name), "job", "target", sc_pipedream.traits.name, "cluster", cluster, "graph",
        sc_json_text(text));
    free(text);
    return object;
}

static sc_status read_stage(json_t *object, int s, const sc_map *node_at, sc_graph_plan *plan,
                            sc_error *err)
{
    sc_graph_stage *stage = &plan->stages[s];
    json_t *layers;
    if (json_unpack(object, "{si si si so}", "replicas", &stage->replicas, "warmup", &stage->warmup,
                    "first_gpu", &stage->first_gpu, "layers", &layers) != 0 ||
        stage->replicas < 1 || stage->replicas > SC_MAX_GRAPH_GPUS - plan->gpus ||
        stage->warmup < 0 || stage->warmup > SC_MAX_DIMENSION || json_array_size(layers) == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "stage %d lacks its replicas, warmup, first_gpu or layers" REMEDY, s);
    plan->gpus += stage->replicas;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *id = json_string_value(json_array_get(layers, i));
        const int64_t node = id ? sc_map_get(node_at, sc_hash_text(id)) : -1;
        if (node < 0 || plan->stage_of[node] >= 0)
            return sc_fail(err, SC_ERR_INPUT,
                           "layer '%.80s' of stage %d is unknown or listed twice" REMEDY,
                           id ? id : "", s);
        plan->stage_of[node] = s;
    }
    return SC_OK;
}

static sc_status read_stages(json_t *stages, const sc_graph *graph, sc_graph_plan *plan,
                             sc_error *err)
{
    sc_map node_at = {0};
    plan->n_stages = (int)json_array_size(stages);
    plan->stages = sc_alloc(plan->n_stages, sizeof *plan->stages);
    plan->stage_of = sc_alloc(graph->n_nodes, sizeof *plan->stage_of);
    for (int i = 0; i < graph->n_nodes; i++) {
        plan->stage_of[i] = -1;
        sc_map_put(&node_at, sc_hash_text(graph->nodes[i].id), i);
    }
    sc_status status = SC_OK;
    for (int s = 0; s < plan->n_stages && status == SC_OK; s++)
        status = read_stage(json_array_get(stages, (size_t)s), s, &node_at, plan, err);
    sc_map_free(&node_at);
    return status;
}

sc_status sc_graph_plan_from_json(const json_t *object, sc_graph *graph, sc_graph_plan *plan,
                                  sc_error *err)
{
    *graph = (sc_graph){0};
    *plan = (sc_graph_plan){.fits = json_is_true(json_object_get(object, "fits"))};
    SC_TRY(sc_plan_check_format(object, err));
    SC_TRY(sc_graph_parse(json_string_value(json_object_get(object, "graph")), graph, err));
    SC_TRY(read_stages(json_object_get(object, "stages"), graph, plan, err));
    return sc_graph_check_stages(graph, plan->stage_of, err);
}
