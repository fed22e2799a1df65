/* Planning from the command line, as `plan` does it and rank 0 of `profile` too. */
#ifndef SC_PLANNING_H
#define SC_PLANNING_H
#include "cli/options.h"
#include "model/model.h"
#include "profile/profile.h"

#include <jansson.h>

/* --gpus, --global-batch, --memory and the like; --dp, --pp, --schedule and the like. */
extern const sc_flag_group sc_cluster_flags, sc_layout_flags;

/* Finds bad values of those flags, so that `profile` can refuse them before it measures. */
sc_status sc_planning_check_flags(const sc_args *args, sc_error *err);

/* Plans the job that `run` of the profile at `path` measured. Prints the table, or with a
 * `document`, adds "plans" and what goes with them to it. Warnings go to standard error. */
sc_status sc_planning_after_profile(const sc_args *args, const char *path,
                                    const sc_profile *profile, sc_id run, json_t *document,
                                    sc_error *err);

#endif
