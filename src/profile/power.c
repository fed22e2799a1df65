#include "profile/power.h"

#include "base/arith.h"

#include <stddef.h>

const sc_energy_row *sc_profile_energy(const sc_profile *profile, sc_id class_id, sc_id work,
                                       sc_pass pass, int clock_mhz)
{
    const sc_energy_row *newest = NULL;
    for (int64_t i = 0; i < profile->n_energy; i++) {
        const sc_energy_row *row = &profile->energy[i];
        if (row->work == work && row->clock_mhz == clock_mhz && row->pass == pass &&
            row->class_id == class_id && row->time_s > 0 &&
            (!newest ||
             sc_profile_run_time(profile, row->run) >= sc_profile_run_time(profile, newest->run)))
            newest = row;
    }
    return newest;
}

static const sc_energy_row *wait_of(const sc_profile *profile, sc_id class_id)
{
    return sc_profile_energy(profile, class_id, 0, SC_FORWARD, 0);
}

double sc_profile_waiting_w(const sc_profile *profile, sc_id class_id)
{
    const sc_energy_row *wait = wait_of(profile, class_id);
    return wait->energy_j / wait->time_s / wait->shared_by;
}

double sc_profile_working_w(const sc_profile *profile, const sc_energy_row *row)
{
    const sc_energy_row *wait = wait_of(profile, row->class_id);
    const double others_w = wait->energy_j / wait->time_s * (1 - 1.0 / wait->shared_by);
    return sc_larger(row->energy_j / row->time_s - others_w, 0);
}
