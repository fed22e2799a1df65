#include "io/conf_verdict.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "pipedream/graph_skips.h"

sc_status sc_verdict_of_conf(const char *path, sc_verdict *v, sc_error *err)
{
    SC_TRY(sc_conf_read(path, &v->conf, err));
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
    v->skips_checked = n < 3; /* No tensor can skip a stage. */
    return SC_OK;
}

void sc_verdict_free(sc_verdict *v)
{
    sc_notes_free(&v->reasons);
    sc_conf_free(&v->conf);
    free(v->safe);
}

/* The graph's stage ids number the modules. Ranks fill the nodes in order. */
sc_status sc_verdict_add_graph(sc_verdict *v, sc_graph_source *source, sc_graph_plan *plan,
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
    v->skips = sc_graph_judge_skips(graph, plan->stage_of, conf->replicas, &v->reasons);
    v->outcome = SC_MAX(v->outcome, v->skips);
    v->skips_checked = true;
    return SC_OK;
}
