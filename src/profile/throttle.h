/* What held a GPU's clock down while it was timed, from the readings in its compute rows. */
#ifndef SC_THROTTLE_H
#define SC_THROTTLE_H
#include "profile/roster.h"

typedef struct {
    int64_t reasons; /* NVML's bits; 0 unless it was too hot or its hardware slowed it */
    double clock_hz; /* the lowest of the rows that give such a reason */
} sc_throttle;

/* By rank, over all the work of the roster's run. A power cap is no such reason, since every GPU
 * meets its cap under GEMMs. The caller frees them. */
sc_throttle *sc_throttles_of(const sc_profile *profile, const sc_roster *roster);

/* The most telling of the reasons: its name, as nvidia-smi --query-gpu spells it, and what it
 * means. Both are NULL if there is none. */
typedef struct {
    const char *name, *meaning;
} sc_throttle_cause;

sc_throttle_cause sc_throttle_cause_of(int64_t reasons);

#endif
