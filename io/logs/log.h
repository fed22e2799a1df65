/* The output of nccl-tests and of the OSU micro-benchmarks, as it lies in a job's log: among other
 * lines, behind launchers' labels, and perhaps several tests in one file. */
#ifndef SC_LOG_H
#define SC_LOG_H
#include "base/collective.h"
#include "base/text.h"
#include "base/units.h"

#define SC_UNKNOWN_OPERATION SC_N_COLLECTIVES

/* Ranks and nodes are 0 where they are not known. */
typedef struct {
    sc_collective operation;
    int ranks, nodes;
} sc_log_facts;

/* What the user adds to a log. Empty or 0 where nothing was given. */
typedef struct {
    sc_ints operations; /* for the tests that name none, in their order; or one for all */
    int ranks, nodes;
} sc_log_flags;

typedef struct {
    int64_t bytes; /* as nccl-tests counts them */
    double time_s;
} sc_log_point;

typedef struct {
    sc_log_facts facts;
    sc_log_point *points;
    int n_points;

    int line;              /* of its first result */
    const char *unusable;  /* why it is left out, or NULL */
    bool is_osu;           /* its sizes may be one rank's part */
    bool on_host;          /* its buffers are in the host's memory */
    bool is_streamed;      /* many messages were in flight, which hides their latency */
    bool ranks_repeat;     /* its list is of several jobs */
    bool on_one_node;      /* its list rules out a second node */
    double factor, margin; /* busbw / algbw, and how exactly the log shows it; 0 if it does not */
} sc_log_test;

typedef struct {
    int count, first_line;
} sc_log_losses;

/* Starts as {0}. */
typedef struct {
    const char *kind; /* such as "OSU log"; NULL if the text is no log */
    sc_log_test *tests;
    int n_tests;
    sc_log_losses unreadable, failed; /* results that are cut off or garbled; marked as wrong */
} sc_log;

/* Gives tests that all have their operation, their ranks and at least one point. SC_OK with no kind
 * if it is no log. The caller frees *out, also on failure. */
sc_status sc_log_read(const char *text, const sc_log_flags *flags, sc_log *out, sc_notes *notes,
                      sc_error *err);
void sc_log_free(sc_log *log);

/* The nodes come last: --nodes is for the tests that do not list their hosts, in any of the logs.
 * Only if there is none does it override those that do. */
bool sc_log_lacks_nodes(const sc_log *log);
sc_status sc_log_settle_nodes(sc_log *log, int stated, bool overrides, sc_error *err);

/* Removes the points of `log` for which `other`, which may be the same log, has better ones: from
 * GPUs' buffers in place of the host's, or from single messages in place of a stream. */
void sc_log_prefer(sc_log *log, const sc_log *other, sc_notes *notes);

/* SC_ERR_INPUT: two tests that nothing tells apart have times that cannot be of the same link. */
sc_status sc_log_check_alike(const sc_log *log, sc_error *err);

/* Takes our names and the benchmarks': all_to_all, AllToAll, alltoall_perf, sendrecv. */
sc_status sc_operation_parse(const char *name, sc_collective *out, sc_error *err);

#endif
