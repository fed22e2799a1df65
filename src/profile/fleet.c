#include "profile/fleet.h"

#include "base/alloc.h"
#include "base/map.h"
#include "profile/speeds.h"

#include <math.h>

/* What later runs saw of a device. */
typedef struct {
    const sc_run_row *run; /* the newest that timed its probe, or NULL */
    double probe_s;
    int most_ranks; /* of any run that did */
    bool slow, reached_other_nodes;
} sighting;

/* From the newest run to the oldest. */
typedef struct {
    const sc_profile *profile;
    sc_fleet fleet;
    sighting *seen; /* for each of the fleet's devices */
    sc_map place_of, links_seen, runs_with_links_seen, hosts_named;
} walk;

static sc_id link_key(int from, int to)
{
    return (sc_id)from << 32 | (sc_id)to;
}

/* Gives each rank's place in the fleet. The caller frees them. */
static int *enlist(walk *w, const sc_roster *roster)
{
    sc_id *names = sc_roster_names(roster);
    int *places = sc_alloc(roster->n_ranks, sizeof *places);
    for (int rank = 0; rank < roster->n_ranks; rank++) {
        if (sc_map_get(&w->place_of, names[rank]) < 0) {
            sc_map_put(&w->place_of, names[rank], w->fleet.n_devices);
            w->seen = sc_grow(w->seen, w->fleet.n_devices, sizeof *w->seen);
            w->seen[w->fleet.n_devices] = (sighting){0};
            SC_APPEND(w->fleet.devices, w->fleet.n_devices, roster->devices[rank]);
        }
        places[rank] = (int)sc_map_get(&w->place_of, names[rank]);
    }
    free(names);
    return places;
}

static double least_s(const sc_probe_time *time)
{
    const sc_stats *attempts = time->attempts;
    return fmin(attempts[0].median_s, attempts[attempts[1].samples > 0].median_s);
}

/* A smaller job may lack the peers to show the fault. So there the device stays slow, until its
 * probe is nearer to the healthy time than to its old one. */
static bool is_still_slow(const walk *w, const sc_roster *roster, const sighting *later,
                          double probe_s, sc_slow_device *device)
{
    if (!later->run)
        return true;
    const double before = device->slowdown;
    device->slowdown *= later->probe_s / probe_s;
    return !later->slow && later->most_ranks < roster->n_ranks &&
           later->run->probe == sc_profile_run(w->profile, roster->run)->probe &&
           device->slowdown > (1 + before) / 2;
}

/* Leaves in `health` the findings that stand. */
static void add_devices(walk *w, const sc_roster *roster, const int *places, sc_health *health)
{
    sc_probe_time *times = sc_probe_times(w->profile, roster);
    int kept = 0;
    for (int i = 0; i < health->n_devices; i++) {
        sc_slow_device device = health->devices[i];
        const int rank = device.rank;
        device.rank = places[rank];
        if (w->fleet.devices[device.rank]->class_id != roster->devices[rank]->class_id ||
            !is_still_slow(w, roster, &w->seen[device.rank], least_s(&times[rank]), &device))
            continue;
        w->seen[device.rank].slow = true;
        SC_APPEND(w->fleet.slow_devices, w->fleet.n_slow_devices, device);
        health->devices[kept++] = device;
    }
    health->n_devices = kept;
    for (int rank = 0; rank < roster->n_ranks; rank++) {
        sighting *seen = &w->seen[places[rank]];
        if (times[rank].attempts[0].samples == 0)
            continue;
        if (!seen->run) {
            seen->run = sc_profile_run(w->profile, roster->run);
            seen->probe_s = least_s(&times[rank]);
        }
        if (seen->most_ranks < roster->n_ranks)
            seen->most_ranks = roster->n_ranks;
    }
    free(times);
}

/* The same. A bad link stands until it is measured again, and a bad host's until any other is. */
static void add_links(walk *w, const int *places, sc_health *health)
{
    int kept = 0;
    for (int i = 0; i < health->n_links; i++) {
        sc_slow_link link = health->links[i];
        link.from = places[link.from];
        link.to = places[link.to];
        if (sc_map_get(&w->links_seen, link_key(link.from, link.to)) >= 0 ||
            (link.bad_host && w->seen[sc_slow_link_culprit(&link)].reached_other_nodes))
            continue;
        SC_APPEND(w->fleet.slow_links, w->fleet.n_slow_links, link);
        health->links[kept++] = link;
    }
    health->n_links = kept;
}

static void note_links_seen(walk *w, const sc_roster *roster, const int *places)
{
    for (sc_link_kind kind = 0; kind < SC_N_LINK_KINDS; kind++) {
        int count;
        sc_link_speed *links = sc_link_speeds_of(w->profile, roster, kind, &count);
        for (const sc_link_speed *link = links; link < links + count; link++) {
            sc_map_put(&w->links_seen, link_key(places[link->from], places[link->to]), 0);
            w->seen[places[link->from]].reached_other_nodes |= link->between_nodes;
        }
        free(links);
    }
    for (int i = 0; i < roster->n_runs; i++)
        sc_map_put(&w->runs_with_links_seen, roster->runs[i], 0);
}

static void add_run(walk *w, sc_id run, bool is_oldest)
{
    sc_roster roster = sc_roster_of(w->profile, run);
    const bool has_links = sc_map_get(&w->runs_with_links_seen, run) < 0;
    sc_health health = (has_links ? sc_health_of : sc_health_of_devices)(w->profile, &roster);
    int *places = enlist(w, &roster);
    add_devices(w, &roster, places, &health);
    add_links(w, places, &health);
    if (has_links && !is_oldest)
        note_links_seen(w, &roster, places);
    health.n_throttled = 0; /* Those that it made slow are among the slow devices. */
    sc_health_list_exclusions(&health);
    for (int i = 0; i < health.n_exclude; i++) {
        const sc_id host = sc_hash_text(health.exclude[i]);
        if (sc_map_get(&w->hosts_named, host) < 0)
            SC_APPEND(w->fleet.faulty_hosts, w->fleet.n_faulty_hosts,
                      (sc_faulty_host){health.exclude[i], run});
        sc_map_put(&w->hosts_named, host, 0);
    }
    free(places);
    sc_health_free(&health);
    sc_roster_free(&roster);
}

sc_fleet sc_fleet_of(const sc_profile *profile, sc_id run)
{
    walk w = {.profile = profile,
              .fleet.devices = sc_alloc_growing(0, sizeof(sc_device_row *)),
              .seen = sc_alloc_growing(0, sizeof(sighting))};
    for (sc_id earlier; run; run = earlier) {
        earlier = sc_roster_newest_run(profile, sc_profile_run_time(profile, run));
        add_run(&w, run, !earlier);
        if (w.fleet.n_ranks == 0)
            w.fleet.n_ranks = w.fleet.n_devices;
    }
    sc_map_free(&w.hosts_named);
    sc_map_free(&w.runs_with_links_seen);
    sc_map_free(&w.links_seen);
    sc_map_free(&w.place_of);
    free(w.seen);
    return w.fleet;
}

void sc_fleet_free(sc_fleet *fleet)
{
    free(fleet->devices);
    free(fleet->slow_devices);
    free(fleet->slow_links);
    free(fleet->faulty_hosts);
    *fleet = (sc_fleet){0};
}
