/* Which layout to try next, given what the trials so far have shown. It runs nothing itself.
 *
 * Every candidate starts with the simulator's time and peak memory. After each trial, the cost
 * model's factors are fitted to all trials, and the candidates are priced again. A Gaussian
 * process (residual.h) corrects what the fit still gets wrong, and says how sure it is. Failures
 * with no stated reason become a risk for similar layouts (blame.h). The candidate with the
 * lowest expected cost goes next, until none has a fair chance of beating the best trial.
 *
 * A trial's cost is its metric, or the reciprocal if more is better. Errors are relative, so all
 * arithmetic is on its logarithm. */
#ifndef SC_TUNER_H
#define SC_TUNER_H
#include "tune/candidate.h"

extern const char *const sc_trial_status_names[];

typedef struct {
    bool maximize;
    bool grid;      /* keep the candidates' order, and go on to their end */
    bool capped;    /* the memory is a limit that the user set, so nothing just over it is tried */
    double band[2]; /* shares of the memory between which a peak must lie; or zeros */
    double preferred_bytes; /* those that stay below it beat all others; or 0 */
    /* Where the job does not say whether gradients are fp32 or have the weights' type: the
     * gradients' memory factor for the second case. Otherwise 0. */
    double lean_gradients;
} sc_tuner_rules;

/* The owner fills in the first three, and keeps the candidates and their pricers. */
typedef struct {
    sc_candidate *candidates;
    int n_candidates;
    sc_tuner_rules rules;
    sc_factors start;
} sc_tuner;

/* Prices the candidates with the factors that their pricers have, which later fits stay near. */
void sc_tuner_start(sc_tuner *tuner);

/* Takes effect with the next sc_tuner_learn. */
void sc_tuner_record(sc_tuner *tuner, int candidate, sc_trial_outcome outcome);

/* Recalibrates on all trials, and prices and prunes the rest again. */
void sc_tuner_learn(sc_tuner *tuner);

/* The open candidates, the one to try next first. The caller frees the values. */
sc_ints sc_tuner_order(const sc_tuner *tuner);

/* Whether an open candidate is still worth a trial. */
bool sc_tuner_has_hope(const sc_tuner *tuner);

int sc_tuner_best(const sc_tuner *tuner); /* -1 until a trial has a metric */
int sc_tuner_count(const sc_tuner *tuner, sc_standing standing);

#endif
