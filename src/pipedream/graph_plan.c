#include "pipedream/graph_plan.h"

#include "base/alloc.h"
#include "base/arith.h"

enum { LARGE_MULTIPLE = 1000 };

/* Every rank of a stage talks to every rank of the next, so a group's slowest link counts. */
static double rate_among(const sc_graph_problem *problem, const sc_graph_stage *a,
                         const sc_graph_stage *b)
{
    const int first = SC_MIN(a->first_gpu, b->first_gpu), last = SC_MAX(a->last_gpu, b->last_gpu);
    return problem
        ->bytes_per_s[sc_group_tier(sc_group_of_range(first, last, problem->gpus_per_node))];
}

static void price_boundary(const sc_graph_problem *problem, sc_graph_stage *sender)
{
    const double rate = rate_among(problem, sender, sender + 1);
    for (sc_graph_stage *side = sender; side <= sender + 1; side++)
        side->transfer_s = sc_larger(
            side->transfer_s, sc_graph_transfer_s(sender->output_bytes, side->replicas, rate));
}

void sc_graph_plan_price(const sc_graph *graph, const sc_graph_problem *problem,
                         sc_graph_plan *plan)
{
    int *replicas = sc_alloc(plan->n_stages, sizeof *replicas);
    int *warmups = sc_alloc(plan->n_stages, sizeof *warmups);
    int *last_use = sc_graph_last_uses(graph, plan->stage_of);
    for (int i = 0; i < graph->n_nodes; i++) {
        sc_graph_load *load = &plan->stages[plan->stage_of[i]].load;
        *load = sc_graph_load_add(*load, graph->nodes[i].load, 1);
        for (int s = plan->stage_of[i] + 1; s < last_use[i]; s++)
            plan->stages[s].load.activation_bytes += graph->nodes[i].load.activation_bytes;
    }
    free(last_use);
    for (int s = 0; s < plan->n_stages; s++) {
        sc_graph_stage *stage = &plan->stages[s];
        replicas[s] = stage->replicas;
        warmups[s] = stage->warmup;
        stage->output_bytes = sc_graph_crossing_bytes(graph, plan->stage_of, s);
        if (s < plan->n_stages - 1)
            price_boundary(problem, stage);
        stage->work_s =
            sc_graph_work_s(stage->load, stage->replicas, rate_among(problem, stage, stage));
        stage->peak_bytes = sc_whole(sc_graph_stage_bytes(problem, stage->load, stage->warmup));
        plan->gpus += stage->replicas;
        plan->step_s = sc_larger(plan->step_s, sc_larger(stage->work_s, stage->transfer_s));
        plan->peak_bytes = SC_MAX(plan->peak_bytes, stage->peak_bytes);
    }
    plan->fits = plan->peak_bytes <= problem->memory_bytes;
    plan->minibatch_multiple = sc_minibatch_multiple(replicas, plan->n_stages);
    plan->minibatch_minimum = sc_minibatch_minimum(replicas, warmups, plan->n_stages);
    free(warmups);
    free(replicas);
}

void sc_graph_plan_add_notes(const sc_graph_plan *plan, sc_notes *notes)
{
    const int64_t multiple = plan->minibatch_multiple;
    if (multiple == INT64_MAX) /* saturated */
        sc_notes_add(notes, "no loader has the minibatches that this plan needs; "
                            "--dp 1,2,4,8,16,32,64 needs fewer");
    else if (multiple > LARGE_MULTIPLE && (multiple & (multiple - 1)) != 0)
        sc_notes_add(notes,
                     "a loader may have fewer than the %lld minibatches that this plan needs; "
                     "--dp 1,2,4,8,16,32,64 needs fewer",
                     (long long)multiple);
}

void sc_graph_plan_free(sc_graph_plan *plan)
{
    free(plan->stage_of);
    free(plan->stages);
    *plan = (sc_graph_plan){0};
}
