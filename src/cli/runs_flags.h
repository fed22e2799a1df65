/* What `predict` and `calibrate` share: the flags that pick a table's rows and their hardware. */
#ifndef SC_RUNS_FLAGS_H
#define SC_RUNS_FLAGS_H
#include "cli/options.h"
#include "io/runs_file.h"

extern const sc_flag_group sc_runs_flags;

/* Reads the table that the operand names. The caller frees *out, also on failure. */
sc_status sc_runs_open(const sc_args *args, sc_runs_table *out, sc_error *err);

#endif
