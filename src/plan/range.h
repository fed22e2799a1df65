/* How far a plan from a profile may be off, found by pricing it again with its doubts at either
 * end. */
#ifndef SC_RANGE_H
#define SC_RANGE_H
#include "plan/plan.h"

/* Sets range_s and stand_in of complete plans. Shards that were borrowed become invalid. */
void sc_plans_set_ranges(const sc_problem *problem, sc_plan *plans, int n_plans);

/* Its step with all doubts at their least (end 0) or at their most (end 1). */
double sc_plan_range_s(const sc_plan *plan, int end);

#endif
