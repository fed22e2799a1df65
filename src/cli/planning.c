#include "cli/planning.h"

const sc_flag_group sc_cluster_flags = {
    "The cluster", (const sc_flag[]){{"gpus", "N", "devices to plan for", 0},
                                     {"global-batch", "N", "sequences in a step", 0},
                                     {0}}};
const sc_flag_group sc_layout_flags = {"The layout", (const sc_flag[]){{0}}};

sc_status sc_planning_check_flags(const sc_args *args, sc_error *err)
{
    int gpus = 1;
    return sc_args_int(args, "gpus", 1, 1 << 20, &gpus, err);
}

sc_status sc_planning_after_profile(const sc_args *args, const char *path,
                                    const sc_profile *profile, sc_id run, json_t *document,
                                    sc_error *err)
{
    (void)args, (void)path, (void)profile, (void)run, (void)document;
    return sc_fail(err, SC_ERR_RUN, "this build has no planner");
}
