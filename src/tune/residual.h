/* What the cost model still gets wrong after a fit, as a Gaussian process over layouts: similar
 * layouts err alike. See Rasmussen and Williams, Gaussian Processes for Machine Learning, ch. 2. */
#ifndef SC_RESIDUAL_H
#define SC_RESIDUAL_H
#include "tune/candidate.h"

typedef struct sc_residual sc_residual;

/* Each residual is the logarithm of a trial's cost over its predicted step, so all may share any
 * offset. There is at least one. The caller frees the result. */
sc_residual *sc_residual_create(const sc_candidate *const *tried, const double *residuals,
                                int count);
void sc_residual_free(sc_residual *residual);

typedef struct {
    double mean, spread;
} sc_belief;

sc_belief sc_residual_at(const sc_residual *residual, const sc_candidate *candidate);

#endif
