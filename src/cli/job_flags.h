/* The flags that say how a model is trained: one for each row of framework/setting_rows.h. */
#ifndef SC_JOB_FLAGS_H
#define SC_JOB_FLAGS_H
#include "cli/options.h"
#include "framework/settings.h"

extern const sc_flag_group sc_job_flags;

sc_status sc_given_from_flags(const sc_args *args, sc_given *out, sc_error *err);

/* Applies the flags to `job`, which comes in with the defaults, and then sc_job_fit_model. */
sc_status sc_job_from_flags(const sc_args *args, const sc_model *model, sc_job *job, sc_error *err);

#endif
