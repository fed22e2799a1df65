/* The flags that say how a model is trained, which several commands share. */
#ifndef SC_JOB_FLAGS_H
#define SC_JOB_FLAGS_H
#include "cli/options.h"
#include "model/job.h"
#include "model/model.h"

extern const sc_flag_group sc_job_flags;

/* `job` comes in with the defaults. A seq_len that stays 0 becomes the model's default, and one
 * that the model cannot take is refused. `model` is NULL for an imported layer table. */
sc_status sc_job_from_flags(const sc_args *args, const sc_model *model, sc_job *job, sc_error *err);

/* "seq-len 256, fp32, flash attention, adamw". The caller frees it. */
char *sc_job_describe(const sc_job *job);

/* The flags that would give this job: "--seq-len 256 --precision fp32". The caller frees it. */
char *sc_job_as_flags(const sc_job *job);

#endif
