/* Everything that planning needs, put together from a source and the flags. */
#ifndef SC_PLANNER_H
#define SC_PLANNER_H
#include "cli/plan/flags.h"
#include "cli/plan/source.h"
#include "io/calibration_file.h"
#include "io/plan_file.h"
#include "plan/stragglers.h"

/* It points into itself, so it stays where it was opened. */
typedef struct {
    sc_plan_flags flags;
    sc_plan_source source;
    sc_roster roster; /* of the newest run on the source's class */
    sc_fleet fleet;
    sc_machines machines;
    const char *exclude;
    bool calibrated;
    sc_calibration calibration;
    sc_link_sources link_sources;
    sc_links *links;
    sc_problem problem;
    sc_plan_context context;
} sc_planner;

/* As for sc_source_open. The caller closes it, also on failure. */
sc_status sc_planner_open(const sc_args *args, const char *name, sc_id run, sc_planner *out,
                          sc_error *err);
void sc_planner_close(sc_planner *planner);

/* Opens what a stored plan was made from, and takes over its model. */
sc_status sc_planner_reopen(sc_stored_plan *stored, sc_planner *out, sc_error *err);

/* The last step of both: all else follows from the flags, the source and the calibration. */
sc_status sc_planner_assemble(sc_planner *out, sc_error *err);

/* SC_ERR_INPUT: --split does not suit the model or the framework. */
sc_status sc_planner_check_split(const sc_ints *split, int n_cutpoints, sc_framework_id framework,
                                 sc_error *err);

/* What would measure those shards: "run: stagecut profile ...". The caller frees it. */
char *sc_planner_remedy(const sc_planner *planner, const sc_shard *shards, int n_shards);

/* The job and the devices, with `gap` between the two. The caller frees it. */
char *sc_planner_describe(const sc_planner *planner, const char *gpus, char gap);
void sc_planner_print_heading(const sc_planner *planner, const char *gpus);

#endif
