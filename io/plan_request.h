/* The request that a stored plan was made from. */
#ifndef SC_PLAN_REQUEST_H
#define SC_PLAN_REQUEST_H
#include "io/plan_file.h"

/* Opens its profile, takes over its model and restores its calibration. The planner borrows from
 * `stored`. The caller closes it, also on failure. */
sc_status sc_planner_reopen(sc_stored_plan *stored, sc_planner *out, sc_error *err);

#endif
