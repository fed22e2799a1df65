#include "io/export/pipedream.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "io/conf_file.h"
#include "io/graph_file.h"
#include "io/graph_plan_file.h"
#include "pipedream/graph_skips.h"

/* The converter makes a module of each stage. The data sampler wants stage 0 on the first ranks. */
static sc_conf conf_of(const sc_graph_plan *plan)
{
    sc_conf conf = sc_conf_create(plan->n_stages);
    sc_ints *modules = &conf.stage_of_module;
    for (int s = 0, rank = 0; s < plan->n_stages; s++) {
        conf.replicas[s] = plan->stages[s].replicas;
        conf.warmups[s] = plan->stages[s].warmup;
        SC_APPEND(modules->values, modules->count, s);
        while (conf.ranks[s].count < conf.replicas[s])
            SC_APPEND(conf.ranks[s].values, conf.ranks[s].count, rank++);
    }
    SC_APPEND(modules->values, modules->count, plan->n_stages - 1);
    return conf;
}

/* The search has seen to this, but a plan's file may have been edited since. */
static sc_status check_completes(const sc_graph *graph, const sc_conf *conf, sc_error *err)
{
    sc_notes reasons = {0};
    int *stage_of = sc_alloc(graph->n_nodes, sizeof *stage_of);
    for (int i = 0; i < graph->n_nodes; i++)
        stage_of[i] = graph->nodes[i].stage;
    sc_warmup_judge(conf->replicas, conf->warmups, conf->n_stages, &reasons);
    sc_graph_judge_skips(graph, stage_of, conf->replicas, &reasons);
    const sc_status status =
        reasons.count
            ? sc_fail(err, SC_ERR_INPUT, "it would hang: %s; plan again", reasons.lines[0])
            : SC_OK;
    sc_notes_free(&reasons);
    free(stage_of);
    return status;
}

static void write_files(const sc_graph *graph, const sc_graph_plan *plan, const sc_conf *conf,
                        sc_graph_export *out)
{
    out->gpus = plan->gpus;
    out->minibatch_multiple = sc_minibatch_multiple(conf->replicas, conf->n_stages);
    out->minibatch_minimum = sc_minibatch_minimum(conf->replicas, conf->warmups, conf->n_stages);
    for (int s = 0; s < conf->n_stages; s++)
        sc_text_add(&out->ranks_map, "%s%d:%d", s ? "," : "", s, conf->replicas[s]);

    json_t *document = sc_conf_json(conf);
    json_object_set_new(document, "minibatch_multiple", json_integer(out->minibatch_multiple));
    char *settings = json_dumps(document, JSON_INDENT(4));
    char *staged = sc_graph_format(graph, true);
    sc_text_add(&out->conf, "%s\n", settings);
    sc_text_add(&out->graph, "%s", staged);
    free(staged);
    free(settings);
    json_decref(document);
}

/* A plan of format 1 may leave the first GPUs idle, where the search leaves the last. */
static void note_placement(const json_t *object, const sc_graph_plan *plan, sc_notes *notes)
{
    int per_node;
    double rates[2];
    if (json_unpack(json_object_get(object, "cluster"), "{si s[FF]}", "gpus_per_node", &per_node,
                    "bandwidth", &rates[0], &rates[1]) != 0 ||
        per_node < 1 || rates[0] == rates[1])
        return;
    const int on_first = per_node - plan->stages[0].first_gpu % per_node;
    if (on_first < per_node && on_first < plan->gpus)
        sc_notes_add(notes, "start only %d of the ranks on the first node, and %d on each other",
                     on_first, per_node);
}

sc_status sc_export_graph_plan(const json_t *object, sc_graph_export *out, sc_error *err)
{
    sc_graph graph, relayed = {0};
    sc_graph_plan plan;
    sc_conf conf = {0};
    *out = (sc_graph_export){0};
    sc_status status = sc_graph_plan_from_json(object, &graph, &plan, err);
    if (status == SC_OK)
        status = sc_graph_add_relays(&graph, plan.stage_of, &relayed, err);
    if (status == SC_OK) {
        conf = conf_of(&plan);
        status = check_completes(&relayed, &conf, err);
    }
    if (status == SC_OK) {
        write_files(&relayed, &plan, &conf, out);
        plan.minibatch_multiple = out->minibatch_multiple;
        note_placement(object, &plan, &out->notes);
        sc_graph_plan_add_notes(&plan, &out->notes);
        if (!plan.fits)
            sc_notes_add(&out->notes, "this layout is predicted not to fit in memory");
    }
    sc_conf_free(&conf);
    sc_graph_plan_free(&plan);
    sc_graph_free(&relayed);
    sc_graph_free(&graph);
    return status;
}

void sc_graph_export_free(sc_graph_export *export)
{
    free(export->graph.data);
    free(export->conf.data);
    free(export->ranks_map.data);
    sc_notes_free(&export->notes);
    *export = (sc_graph_export){0};
}
