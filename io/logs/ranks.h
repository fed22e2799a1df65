/* nccl-tests' list of ranks, which gives the size of the group and its nodes. */
#ifndef SC_LOG_RANKS_H
#define SC_LOG_RANKS_H
#include "base/map.h"
#include "io/logs/results.h"

typedef struct {
    int rank;
    int64_t group, pid;
    sc_id host, device;
} sc_listed_rank;

/* Starts as {0}. NCCL_TESTS_SPLIT runs equal groups side by side, and the first stands for all. */
typedef struct {
    sc_map processes; /* by rank */
    sc_map devices;
    sc_map hosts; /* of the first group */
    int64_t group;
    int n_elsewhere, last_rank;
} sc_rank_list;

/* Also gives the test what the list says so far. */
void sc_rank_list_add(sc_rank_list *list, sc_listed_rank listed, sc_log_test *test);
void sc_rank_list_clear(sc_rank_list *list);

#endif
