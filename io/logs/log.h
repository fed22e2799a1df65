/* The output of nccl-tests and of the OSU micro-benchmarks, as it lies in a job's log: among other
 * lines, behind launchers' labels, and perhaps several tests in one file. */
#ifndef SC_LOG_H
#define SC_LOG_H
#include "base/collective.h"
#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>

#define SC_UNKNOWN_OPERATION SC_N_COLLECTIVES

/* Ranks and nodes are 0 where they are not known. */
typedef struct {
    sc_collective operation;
    int ranks, nodes;
} sc_log_facts;

typedef struct {
    int64_t bytes; /* as nccl-tests counts them */
    double time_s;
} sc_log_point;

typedef struct {
    sc_log_facts facts;
    sc_log_point *points;
    int n_points;

    int line;              /* of its first result */
    bool is_foreign;       /* it measures something that plans do not use */
    bool is_osu;           /* its sizes may be one rank's part */
    double factor, margin; /* busbw / algbw, and how exactly the log shows it; 0 if it does not */
} sc_log_test;

/* Starts as {0}. */
typedef struct {
    const char *kind; /* "nccl-tests log" or "OSU log"; NULL if the text is neither */
    sc_log_test *tests;
    int n_tests;
    int n_bad_lines, first_bad_line; /* results that are cut off, garbled or marked as wrong */
} sc_log;

/* Gives tests that all have their facts and at least one point. `stated` supplies what the text
 * does not say. SC_OK with no kind if it is no log. The caller frees *out, also on failure. */
sc_status sc_log_read(const char *text, sc_log_facts stated, sc_log *out, sc_notes *notes,
                      sc_error *err);
void sc_log_free(sc_log *log);

/* Takes our names and the benchmarks': all_to_all, AllToAll, alltoall_perf, sendrecv. */
sc_status sc_operation_parse(const char *name, sc_collective *out, sc_error *err);

#endif
