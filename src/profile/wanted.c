#include "profile/wanted.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "model/lifetime.h"
#include "model/lower.h"
#include "model/traits.h"
#include "model/work_text.h"

static int find_task(const sc_wanted *wanted, sc_id id)
{
    for (int i = 0; i < wanted->n_tasks; i++)
        if (wanted->tasks[i].id == id)
            return i;
    return -1;
}

/* Takes the work. */
static sc_id add_task(sc_wanted *wanted, sc_work *work)
{
    const double flops_per_byte = 20;
    char *text = sc_work_text(work);
    sc_task task = {.work = work, .id = sc_hash_text(text), .update = -1};
    free(text);
    if (find_task(wanted, task.id) >= 0) {
        sc_work_free(work);
        return task.id;
    }
    for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++)
        for (sc_pass pass = SC_FORWARD; pass < SC_N_PASSES; pass++)
            task.effort +=
                sc_op_flops(work, op, pass) + flops_per_byte * sc_op_bytes(work, op, pass);
    SC_APPEND(wanted->tasks, wanted->n_tasks, task);
    return task.id;
}

static sc_status add_layer(sc_wanted *wanted, int layer, sc_shard shard, const sc_ints *cutpoints,
                           sc_error *err)
{
    const sc_model *model = wanted->model;
    sc_layer_row row = {.shard = shard};
    for (int i = 0; i < model->n_cutpoints; i++) {
        if (model->layer_of[i] != layer || (cutpoints->count && !sc_ints_has(cutpoints, i)))
            continue;
        if (row.work && wanted->rows[wanted->n_rows - 1].last == i - 1) {
            wanted->rows[wanted->n_rows - 1].last = i;
            continue;
        }
        if (!row.work) {
            sc_work *work;
            SC_TRY(sc_lower(model, layer, &wanted->job, shard, &work, err));
            const sc_footprint footprint = sc_footprint_of(work);
            row.parameters = footprint.parameters;
            row.saved_bytes = footprint.saved_bytes;
            row.output_bytes = footprint.output_bytes;
            row.work = add_task(wanted, work);
            row.update = row.parameters
                             ? add_task(wanted, sc_work_create_update(&wanted->job, row.parameters))
                             : 0;
        }
        row.first = row.last = i;
        SC_APPEND(wanted->rows, wanted->n_rows, row);
    }
    return SC_OK;
}

static int longest_first(const void *left, const void *right)
{
    const sc_task *a = left, *b = right;
    return a->effort != b->effort ? (a->effort < b->effort ? 1 : -1)
                                  : (a->id > b->id) - (a->id < b->id);
}

sc_status sc_wanted_create(const sc_model *model, const sc_job *job, const sc_shard *shards,
                           int n_shards, const sc_ints *cutpoints, sc_wanted *out, sc_error *err)
{
    *out = (sc_wanted){.model = model, .job = *job, .tasks = sc_alloc_growing(0, sizeof(sc_task))};
    for (int i = 0; i < cutpoints->count; i++)
        if (cutpoints->values[i] >= model->n_cutpoints)
            return sc_fail(err, SC_ERR_INPUT, "%s has no cutpoint %d; choose from 0 to %d",
                           model->name, cutpoints->values[i], model->n_cutpoints - 1);
    for (int i = 0; i < n_shards; i++)
        for (int layer = 0; layer < model->n_layers; layer++)
            SC_TRY(add_layer(out, layer, shards[i], cutpoints, err));
    qsort(out->tasks, (size_t)out->n_tasks, sizeof(sc_task), longest_first);
    for (int i = 0; i < out->n_rows; i++)
        out->tasks[find_task(out, out->rows[i].work)].update = find_task(out, out->rows[i].update);
    return SC_OK;
}

void sc_wanted_free(sc_wanted *wanted)
{
    for (int i = 0; i < wanted->n_tasks; i++)
        sc_work_free(wanted->tasks[i].work);
    free(wanted->tasks);
    free(wanted->rows);
    *wanted = (sc_wanted){0};
}

void sc_wanted_record(const sc_wanted *wanted, sc_id run, sc_profile *profile)
{
    const sc_id model =
        sc_profile_add_model(profile, wanted->model->name, wanted->model->definition);
    sc_profile_add_job(profile, (sc_job_row){run, model, wanted->job});
    for (int i = 0; i < wanted->n_rows; i++) {
        sc_layer_row row = wanted->rows[i];
        row.run = run;
        sc_profile_add_layer(profile, row);
    }
    for (int i = 0; i < wanted->n_tasks; i++) {
        char *text = sc_work_text(wanted->tasks[i].work);
        sc_profile_add_work(profile, text);
        free(text);
    }
}

void sc_wanted_deal(const sc_wanted *wanted, const bool *missing, const sc_ints *ranks,
                    sc_assignment **deal, int *count)
{
    double *loads = sc_alloc(ranks->count, sizeof *loads), mean = 0;
    int n_missing = 0;
    for (int task = 0; task < wanted->n_tasks; task++) {
        n_missing += missing[task];
        mean += wanted->tasks[task].effort / wanted->n_tasks;
    }
    /* The last rank first: rank 0 also has the results to save. */
    for (int turn = 0; turn < n_missing + SC_MIN(SC_MAX(ranks->count - n_missing, 0), n_missing);)
        for (int task = 0; task < wanted->n_tasks && (turn < n_missing || turn < ranks->count);
             task++) {
            if (!missing[task])
                continue;
            int idlest = ranks->count - 1;
            for (int i = ranks->count - 2; i >= 0; i--)
                idlest = loads[i] < loads[idlest] ? i : idlest;
            loads[idlest] +=
                wanted->tasks[task].effort + mean / 2; /* Short ones get more samples. */
            SC_APPEND(*deal, *count, (sc_assignment){task, ranks->values[idlest]});
            turn++;
        }
    free(loads);
}
