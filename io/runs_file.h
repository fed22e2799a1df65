/* Tables of training runs. docs/reference.md gives the columns. */
#ifndef SC_RUNS_FILE_H
#define SC_RUNS_FILE_H
#include "base/text.h"
#include "plan/runs.h"

typedef struct {
    const char *select;          /* "column=value,column!=value", or NULL for every row */
    const sc_hardware *hardware; /* or NULL: each row's own */
} sc_runs_options;

typedef struct {
    char *id;
    char *error;      /* why it cannot be priced, or NULL */
    char *unread;     /* why its measurements could not be read or used, or NULL */
    sc_notes ignored; /* its features, as key=value: none of them is priced */
    sc_run run;
} sc_table_run;

typedef struct {
    sc_table_run *rows;
    int n_rows;
    struct sc_runs_store *store;
} sc_runs_table;

/* A bad row gets its own error. SC_ERR_INPUT: the file is no such table, or no row is selected. The
 * caller frees *out, also on failure. */
sc_status sc_runs_read(const char *path, const sc_runs_options *options, sc_runs_table *out,
                       sc_error *err);
void sc_runs_free(sc_runs_table *table);

/* The rows that a fit can learn from; `runs` has room for every row. SC_ERR_INPUT: there is none,
 * or they are on several chips. */
sc_status sc_runs_measured(const sc_runs_table *table, sc_run *runs, int *count, sc_notes *notes,
                           sc_error *err);

#endif
