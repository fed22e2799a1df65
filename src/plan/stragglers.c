#include "plan/stragglers.h"

#include "base/alloc.h"
#include "base/hostlist.h"

#include <math.h>

sc_machines sc_machines_of(const sc_roster *roster, const sc_health *health, sc_id class_id,
                           const char *exclude)
{
    sc_machines machines = {0};
    sc_straggler *all = sc_alloc(roster->n_ranks, sizeof *all);
    for (int rank = 0; rank < roster->n_ranks; rank++) {
        const sc_device_row *device = roster->devices[rank];
        const bool stays = device->class_id == class_id && !sc_hostlist_has(exclude, device->host);
        all[rank] = (sc_straggler){stays ? machines.gpus++ : -1, 1, {1, 1}};
    }
    for (int i = 0; i < health->n_devices; i++)
        all[health->devices[i].rank].compute = health->devices[i].slowdown;
    for (int i = 0; i < health->n_links; i++) {
        const sc_slow_link *link = &health->links[i];
        if (all[link->from].rank < 0 || all[link->to].rank < 0)
            continue;
        /* A bad host's healthy peers are not slow with each other. */
        const bool to_is_bad = link->bad_host == link->to_host;
        double *slowdown = &all[to_is_bad ? link->to : link->from].links[link->between_nodes];
        *slowdown = fmax(*slowdown, link->slowdown);
    }
    for (const sc_straggler *s = all; s < all + roster->n_ranks; s++)
        if (s->rank >= 0 && s->compute * s->links[0] * s->links[1] > 1)
            SC_APPEND(machines.stragglers, machines.n_stragglers, *s);
    free(all);
    return machines;
}
