/* The distinct works that a job's layers come to. Equal layers are one task. */
#ifndef SC_WANTED_H
#define SC_WANTED_H
#include "base/units.h"
#include "model/model.h"
#include "model/work.h"
#include "profile/profile.h"

typedef struct {
    sc_work *work;
    sc_id id;
    int update;    /* a compute point's optimizer step, as a task, or -1 */
    double effort; /* a guess at its time, in no unit */
} sc_task;

typedef struct {
    const sc_model *model;
    sc_job job;
    sc_task *tasks;     /* the longest first */
    sc_layer_row *rows; /* without their run */
    int n_tasks, n_rows;
} sc_wanted;

/* `cutpoints` is empty for all. The model outlives *out, which the caller frees, also on failure.
 */
sc_status sc_wanted_create(const sc_model *model, const sc_job *job, const sc_shard *shards,
                           int n_shards, const sc_ints *cutpoints, sc_wanted *out, sc_error *err);
void sc_wanted_free(sc_wanted *wanted);

/* Adds the model, the job, its layers and their works. */
void sc_wanted_record(const sc_wanted *wanted, sc_id run, sc_profile *profile);

typedef struct {
    int task, rank;
} sc_assignment;

/* Appends the missing tasks, dealt to `ranks` so that they finish together. Where ranks are to
 * spare, two of them time each task. */
void sc_wanted_deal(const sc_wanted *wanted, const bool *missing, const sc_ints *ranks,
                    sc_assignment **deal, int *count);

#endif
