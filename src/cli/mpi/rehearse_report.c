/* Measured against predicted, for the step and for each stage. */
#include "cli/mpi/rehearse.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/stats.h"
#include "cli/job_flags.h"
#include "cli/output.h"

#define SCOPE "This checks the simulator and the cluster, not a framework's kernels or overheads."

/* A pipeline rank. What was measured is the worst of its GPUs. */
typedef struct {
    double predicted_busy_s, busy_s;
    int64_t predicted_bytes, peak_bytes, allocated_bytes;
} row;

/* Of all ranks, if pipeline_rank is -1. */
static row row_of(const sc_rehearsal_outcome *o, int pipeline_rank)
{
    row worst = {0};
    for (const sc_rehearsed *r = o->ranks; r < o->ranks + o->n_ranks; r++) {
        const sc_stage_forecast *forecast = &o->plan->forecasts[r->pipeline_rank];
        if (pipeline_rank < 0 || r->pipeline_rank == pipeline_rank)
            worst = (row){
                SC_MAX(worst.predicted_busy_s, forecast->busy_s), SC_MAX(worst.busy_s, r->busy_s),
                SC_MAX(worst.predicted_bytes, forecast->peak_bytes - o->plan->reserve_bytes),
                SC_MAX(worst.peak_bytes, r->peak_bytes),
                SC_MAX(worst.allocated_bytes, r->allocated_bytes)};
    }
    return worst;
}

static void add_memory(json_t *object, row r)
{
    json_object_set_new(object, "predicted_peak_bytes", json_integer(r.predicted_bytes));
    json_object_set_new(object, "measured_peak_bytes", json_integer(r.peak_bytes));
    json_object_set_new(object, "allocated_bytes", json_integer(r.allocated_bytes));
}

static void print_json(const sc_rehearsal_outcome *o, sc_stats steps)
{
    const sc_stored_plan *plan = o->plan;
    json_t *stages = json_array(), *steps_s = json_array();
    for (int s = 0; s < sc_layout_stages(&plan->layout); s++) {
        const int rank = sc_pipeline_rank(sc_layout_pipeline(&plan->layout), s);
        const row r = row_of(o, rank);
        json_t *stage = json_pack("{si si si sf sf}", "first", plan->cut[s], "last",
                                  plan->cut[s + 1] - 1, "rank", rank, "predicted_busy_s",
                                  r.predicted_busy_s, "measured_busy_s", r.busy_s);
        add_memory(stage, r);
        json_array_append_new(stages, stage);
    }
    for (int i = 0; i < o->n_steps; i++)
        json_array_append_new(steps_s, json_real(o->steps_s[i]));
    json_t *document = json_pack("{sf sf so}", "predicted_s", plan->stand_in_step_s, "measured_s",
                                 steps.median_s, "steps_s", steps_s);
    add_memory(document, row_of(o, -1));
    json_object_update_new(document, json_pack("{sI so so sb ss}", "reserve_bytes",
                                               (json_int_t)plan->reserve_bytes, "stages", stages,
                                               "device", sc_json_text(o->device->name), "synthetic",
                                               o->device->synthetic, "scope", SCOPE));
    if (o->step_j > 0)
        json_object_set_new(document, "measured_energy_j", json_real(o->step_j));
    sc_print_json(document);
}

static double error_percent(double predicted, double measured)
{
    return 100 * (predicted / measured - 1);
}

static void print_ranks(const sc_rehearsal_outcome *o)
{
    const sc_stored_plan *plan = o->plan;
    const int pp = plan->layout.mesh.pp;
    sc_table *table = sc_table_create(
        "rank\t<cutpoints\tbusy\tpredicted\terror\tpeak\tpredicted\terror\tallocated");
    for (int rank = 0; rank < pp; rank++) {
        const row r = row_of(o, rank);
        sc_text cutpoints = {0};
        for (int chunk = 0; chunk < plan->layout.chunks; chunk++) {
            const int s = sc_pipeline_stage(sc_layout_pipeline(&plan->layout), rank, chunk);
            sc_text_add(&cutpoints, "%s%d", chunk > 0 ? "," : "", plan->cut[s]);
            if (plan->cut[s + 1] > plan->cut[s] + 1)
                sc_text_add(&cutpoints, "-%d", plan->cut[s + 1] - 1);
        }
        sc_table_add(table, "%d\t%s\t%s\t%s\t%+.1f%%", rank, cutpoints.data,
                     sc_label_seconds(r.busy_s).text, sc_label_seconds(r.predicted_busy_s).text,
                     error_percent(r.predicted_busy_s, r.busy_s));
        sc_table_add(table, "%s\t%s\t%+.1f%%\t%s", sc_label_bytes(r.peak_bytes).text,
                     sc_label_bytes(r.predicted_bytes).text,
                     error_percent((double)r.predicted_bytes, (double)r.peak_bytes),
                     sc_label_bytes(r.allocated_bytes).text);
        free(cutpoints.data);
    }
    sc_table_print(table);
}

static void print_text(const sc_rehearsal_outcome *o, sc_stats steps)
{
    const sc_stored_plan *plan = o->plan;
    const sc_layout *l = &plan->layout;
    char *job = sc_job_describe(&plan->job);
    printf("%s on %d x %s: %s\n", plan->model_name, o->n_ranks, o->device->name, job);
    free(job);
    printf(
        "dp %d, tp %d, pp %d, cp %d, ep %d, %d microbatch%s of %d, %s, ZeRO %d, recompute %s\n\n",
        l->mesh.dp, l->mesh.tp, l->mesh.pp, l->mesh.cp, l->mesh.ep, l->microbatches,
        l->microbatches == 1 ? "" : "es", l->microbatch, sc_schedule_names[l->schedule], l->zero,
        sc_recompute_label(l->recompute).text);
    printf("A step took %s (median of %d, spread %.1f%%); predicted %s, an error of %+.1f%%.\n\n",
           sc_label_seconds(steps.median_s).text, o->n_steps, 100 * steps.spread_s / steps.median_s,
           sc_label_seconds(plan->stand_in_step_s).text,
           error_percent(plan->stand_in_step_s, steps.median_s));
    if (o->step_j > 0)
        printf("All ranks together drew %.4g J in the mean step.\n\n", o->step_j);
    print_ranks(o);
    printf("\nbusy: a step less its waits for other stages.  allocated: with cached blocks.\n"
           "Both peaks are without the plan's reserve of %s.\n" SCOPE "\n",
           sc_label_bytes(plan->reserve_bytes).text);
}

void sc_rehearsal_print(const sc_rehearsal_outcome *outcome, bool json)
{
    (json ? print_json : print_text)(outcome, sc_stats_of(outcome->steps_s, outcome->n_steps));
}
