/* A layout that the tuner may try, and what is known of it. */
#ifndef SC_TUNE_CANDIDATE_H
#define SC_TUNE_CANDIDATE_H
#include "plan/runs.h"

typedef enum {
    SC_OPEN,       /* may still be tried */
    SC_UNRUNNABLE, /* it breaks a rule, or cannot be priced */
    SC_TOO_LARGE,  /* for the memory, by the model */
    SC_OFF_BAND,   /* its peak lies outside sc_tuner_rules.band */
    SC_PRUNED,     /* it needs no less than one that ran out of memory */
    SC_TRIED,
    SC_N_STANDINGS
} sc_standing;

typedef enum { SC_TRIAL_OK, SC_TRIAL_OOM, SC_TRIAL_FAILED, SC_TRIAL_TIMEOUT } sc_trial_status;

/* The figures are 0 where nothing was read. A trial that timed out may have them. */
typedef struct {
    sc_trial_status status;
    double metric, peak_bytes;
} sc_trial_outcome;

typedef struct {
    sc_run run; /* its pricer is NULL if it is unrunnable */
    /* The layout by which its memory is priced. That is run.layout, unless the tuned framework has
     * a setting that the simulator lacks; then it is one that holds the same tensors. */
    sc_layout held;

    /* Kept by the tuner. */
    sc_standing standing;
    sc_trial_outcome outcome;  /* once tried */
    double step_s, peak_bytes; /* predicted; the first only if it is open or has a metric */
    double expected, spread; /* of the logarithm of its cost, which is lower for a better metric */
    double risk;             /* that it fails as others did, for a reason that no log gave */
} sc_candidate;

#endif
