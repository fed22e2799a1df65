/* Which settings are behind trials that failed for no stated reason, and so which layouts would. */
#ifndef SC_TUNE_BLAME_H
#define SC_TUNE_BLAME_H
#include "tune/candidate.h"

/* Sets each open candidate's `risk` from the tried ones. The peaks must have been priced. */
void sc_blame_assess(sc_candidate *candidates, int count);

#endif
