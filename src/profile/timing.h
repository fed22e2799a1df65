/* What a profile says that a work takes, and how sure that is. */
#ifndef SC_TIMING_H
#define SC_TIMING_H
#include "profile/profile.h"

#define SC_NOISY_SHARE 0.02 /* A point that is less sure than this is noisy. */

typedef struct {
    bool found, out_of_memory;
    double pass_s[SC_N_PASSES]; /* 0 for a pass that the work does not have */
    double spread_s;            /* of their sum, among the samples */
    double noise;               /* the share by which their sum may be off; 0 unless it is noisy */
    bool throttled;             /* by heat or by its hardware, as a healthy GPU is not */
    sc_id run;
    int attempts;
    double sampled_s; /* the time that the samples of all attempts took */
    int64_t peak_bytes, workspace_bytes;
    sc_dtype precision;
    const char *fallback; /* borrowed; never NULL */
} sc_timing;

typedef struct sc_timings sc_timings;

/* An index of the profile as it is now. The profile outlives it. */
sc_timings *sc_timings_create(const sc_profile *profile);
void sc_timings_free(sc_timings *timings); /* Accepts NULL. */

/* The time on a healthy device of the class with the links quiet, from the newest run that has it.
 * An attempt is the median over its ranks, each corrected by its probe if that shows it to be slow.
 * The quickest attempt counts, since interference only ever adds time. */
sc_timing sc_timings_find(const sc_timings *timings, sc_id class_id, sc_id work);

#endif
