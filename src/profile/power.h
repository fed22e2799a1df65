/* What a profile says that a device draws. Where rows repeat, the newest run's counts. */
#ifndef SC_POWER_H
#define SC_POWER_H
#include "profile/profile.h"

/* Borrowed; NULL if there is none. Work 0, with its forward pass at clock 0, is the wait. */
const sc_energy_row *sc_profile_energy(const sc_profile *profile, sc_id class_id, sc_id work,
                                       sc_pass pass, int clock_mhz);

/* Of one device. Ranks that share a counter, as on a CPU, share its waiting power evenly. The class
 * has a row for the wait. */
double sc_profile_waiting_w(const sc_profile *profile, sc_id class_id);
double sc_profile_working_w(const sc_profile *profile, const sc_energy_row *row);

#endif
