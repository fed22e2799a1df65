/* Transfers that crossed a slow link. They say nothing about the healthy links, and a plan that
 * prices the slow ones as stragglers would count them twice. Sends that NCCL had capped say
 * nothing about any link, and are tainted too. */
#ifndef SC_TAINT_H
#define SC_TAINT_H
#include "profile/profile.h"

/* One flag for each row of profile->transfers. The caller frees them. */
bool *sc_tainted_transfers(const sc_profile *profile);

#endif
