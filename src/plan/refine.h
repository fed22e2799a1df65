/* The steps that raise a candidate's bound. For use inside src/plan.
 *
 * What saves memory costs time under every cut: recomputation, a leaner variant, a chunked loss.
 * So such a layout becomes a candidate only once memory has held back the same one without it. */
#ifndef SC_REFINE_H
#define SC_REFINE_H
#include "plan/queue.h"

/* Gives it its first legal variant. False, with a rejection, if it breaks a rule. */
bool sc_candidate_make_legal(sc_queue *queue, sc_candidate *candidate);

/* Takes the step SC_TO_SKETCH or SC_TO_OUTLINE, and gives whether memory raised the bound. */
bool sc_refine_outline(sc_queue *queue, sc_candidate *candidate);

/* Pushes those of `wanted` that it has not offered yet, with that bound. */
void sc_refine_offer_savings(sc_queue *queue, sc_candidate *candidate, double bound_s,
                             unsigned wanted);

/* Each takes its step, and offers the savings that memory calls for. */
void sc_refine_by_outline(sc_queue *queue, sc_candidate *candidate);
void sc_refine_relaxed(sc_queue *queue, sc_candidate *candidate);
void sc_refine_by_cutter(sc_queue *queue, sc_candidate *candidate);

#endif
