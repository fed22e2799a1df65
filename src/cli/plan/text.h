/* Plans as text for a person. */
#ifndef SC_PLAN_TEXT_H
#define SC_PLAN_TEXT_H
#include "io/plan_file.h"
#include "plan/search.h"

/* With `by_count`, the plans are one for each GPU count. */
void sc_print_ranking(const sc_ranking *ranking, const sc_planner *planner, bool by_count);

/* One plan, part by part and rank by rank. */
void sc_print_explanation(const sc_plan *plan, const sc_planner *planner);

/* The job and the devices, with `gap` between the two. The caller frees it. */
char *sc_planner_describe(const sc_planner *planner, const char *gpus, char gap);
void sc_planner_print_heading(const sc_planner *planner, const char *gpus);

#endif
