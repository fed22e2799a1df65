#include "plan/stragglers.h"

#include "base/alloc.h"
#include "base/hostlist.h"

#include <math.h>

sc_machines sc_machines_of(const sc_fleet *fleet, sc_id class_id, const char *exclude)
{
    sc_machines machines = {0};
    sc_straggler *all = sc_alloc(fleet->n_devices, sizeof *all);
    for (int i = 0; i < fleet->n_devices; i++) {
        const sc_device_row *device = fleet->devices[i];
        const bool stays = device->class_id == class_id && !sc_hostlist_has(exclude, device->host);
        all[i] = sc_straggler_healthy(stays ? machines.n_ranks : -1);
        if (stays)
            SC_APPEND(machines.hosts, machines.n_ranks, device->host);
        machines.gpus += stays && i < fleet->n_ranks;
    }
    if (machines.gpus == 0)
        machines.gpus = machines.n_ranks;
    for (int i = 0; i < fleet->n_slow_devices; i++)
        all[fleet->slow_devices[i].rank].compute = fleet->slow_devices[i].slowdown;
    for (int i = 0; i < fleet->n_slow_links; i++) {
        const sc_slow_link *link = &fleet->slow_links[i];
        double *slowdown = &all[sc_slow_link_culprit(link)].links[link->between_nodes];
        if (all[link->from].rank >= 0 && all[link->to].rank >= 0)
            *slowdown = fmax(*slowdown, link->slowdown);
    }
    for (const sc_straggler *s = all; s < all + fleet->n_devices; s++)
        if (s->rank >= 0 && sc_straggler_is_slow(s))
            SC_APPEND(machines.stragglers, machines.n_stragglers, *s);
    free(all);
    return machines;
}

void sc_machines_free(sc_machines *machines)
{
    free(machines->hosts);
    free(machines->stragglers);
    *machines = (sc_machines){0};
}

char *sc_machines_slow_hosts(const sc_machines *machines, const sc_fleet *fleet, int first, int end,
                             int *n_ranks)
{
    const char **hosts = sc_alloc(fleet->n_faulty_hosts, sizeof *hosts);
    int count = 0;
    *n_ranks = 0;
    for (int h = 0; h < fleet->n_faulty_hosts; h++) {
        const char *host = fleet->faulty_hosts[h].host;
        bool straggles = false;
        for (int i = 0; i < machines->n_stragglers; i++) {
            const int rank = machines->stragglers[i].rank;
            straggles |= rank >= first && rank < end && machines->hosts[rank] == host;
        }
        for (int rank = first; straggles && rank < end && rank < machines->n_ranks; rank++)
            *n_ranks += machines->hosts[rank] == host;
        if (straggles)
            hosts[count++] = host;
    }
    char *list = sc_hostlist_join(hosts, count);
    free(hosts);
    return list;
}
