/* From SOURCE and the flags to a planner. */
#ifndef SC_CLI_SOURCE_H
#define SC_CLI_SOURCE_H
#include "cli/options.h"
#include "io/source.h"
#include "plan/planner.h"

/* sc_source_load, into a zeroed planner's request and notes. */
sc_status sc_source_open(const sc_args *args, const char *name, sc_id run, sc_planner *out,
                         sc_error *err);

/* The same with the options and --calibration, as far as the problem. The caller closes it, also on
 * failure. */
sc_status sc_planner_from_flags(const sc_args *args, const char *name, sc_id run, sc_planner *out,
                                sc_error *err);

/* Applies --calibration, if it was given. */
sc_status sc_planner_read_calibration(const sc_args *args, sc_planner *planner, sc_error *err);

#endif
