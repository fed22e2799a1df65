/* A clock for every instruction of a step: the policy that the frequency server hands out. */
#ifndef SC_ENERGY_CLOCKS_H
#define SC_ENERGY_CLOCKS_H
#include "schedule/schedule.h"

typedef struct {
    sc_action action;
    int mhz; /* 0: leave the clock as it is */
} sc_clocked;

typedef struct {
    sc_clocked *items; /* in the order in which they run */
    int count;
} sc_clock_list;

/* Starts as {0}. */
typedef struct {
    sc_clock_list *lists; /* by pipeline rank */
    int count;
} sc_clock_lists;

void sc_clock_lists_free(sc_clock_lists *lists);

#endif
