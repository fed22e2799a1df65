/* What `energy` optimises, from a plan or from a table of stages. */
#ifndef SC_ENERGY_PROBLEM_H
#define SC_ENERGY_PROBLEM_H
#include "base/text.h"
#include "energy/frontier.h"

typedef struct {
    /* The request. -1 or 0 where nothing was stated. */
    int schedule, chunks, microbatches, pick;
    double idle_w, slowdown; /* the second as a share */
    const char *folder;      /* for the files, or NULL */
    /* Zeus's client raises unless a list has just the instructions that the trainer tells it of,
     * and its trainers tell it of forward and backward passes. */
    bool plain_lists;

    sc_energy_table *table;
    sc_pipeline shape;
    char *subject; /* a plan's model and hardware, or NULL */
    sc_notes notes;
} sc_energy_problem;

#define SC_NO_ENERGY_REQUEST ((sc_energy_problem){.schedule = -1, .pick = 1, .idle_w = -1})

/* SC_ERR_INPUT: it is a profile or a PipeDream graph. The caller frees *text. */
sc_status sc_energy_read_source(const char *path, char **text, sc_error *err);

/* Each fills in what follows the request. The caller frees the problem, also on failure. */
sc_status sc_energy_problem_of_table(const char *path, const char *text, sc_energy_problem *problem,
                                     sc_error *err);
sc_status sc_energy_problem_of_plan(const char *path, const char *text, sc_energy_problem *problem,
                                    sc_error *err);
void sc_energy_problem_free(sc_energy_problem *problem);

/* SC_ERR_INPUT: they have an instruction that is no forward or backward pass. */
sc_status sc_energy_check_plain_schedule(sc_schedule_kind kind, sc_error *err);
sc_status sc_energy_check_plain_lists(const sc_clock_lists *clocks, sc_error *err);

#endif
