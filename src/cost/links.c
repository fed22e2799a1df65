#include "cost/links.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cost/curves.h"
#include "profile/roster.h"

#include <math.h>

/* Where nothing is known: PCIe 3 inside a node, or a 100 Gb/s network. */
#define GUESS_BYTES_PER_S 12.5e9
#define GUESS_LATENCY_S 10e-6

#define CONGESTION 0.12 /* what each doubling of the nodes adds to the time on the wire */

/* How much longer each takes while both run. At 2 and 2, overlapping gains nothing. */
typedef struct {
    double compute, transfer;
} slowdowns;

struct sc_links {
    sc_link_sources sources;
    sc_curves curves;
    slowdowns overlap; /* as measured, or 0 */
    sc_factors factors;
    const char *stand_ins[2];
};

static double median_of_busy(const sc_profile *profile, sc_id run, bool transfer)
{
    double *ratios = sc_alloc_growing(0, sizeof *ratios);
    int64_t count = 0;
    for (int64_t i = 0; transfer && i < profile->n_transfers; i++) {
        sc_transfer_row twin = profile->transfers[i];
        if (twin.run != run || twin.load != SC_LOAD_BUSY)
            continue;
        twin.load = SC_LOAD_QUIET;
        const sc_transfer_row *quiet = sc_profile_transfer(profile, &twin);
        if (quiet && quiet->stats.median_s > 0)
            SC_APPEND(ratios, count, twin.stats.median_s / quiet->stats.median_s);
    }
    for (int64_t i = 0; !transfer && i < profile->n_compute; i++) {
        sc_compute_row twin = profile->compute[i];
        if (twin.run != run || twin.load != SC_LOAD_BUSY)
            continue;
        twin.load = SC_LOAD_QUIET;
        const sc_compute_row *quiet = sc_profile_compute(profile, &twin);
        if (quiet && quiet->stats.median_s > 0)
            SC_APPEND(ratios, count, twin.stats.median_s / quiet->stats.median_s);
    }
    const double median = count > 0 ? fmax(sc_median(ratios, count), 1) : 2;
    free(ratios);
    return median;
}

static slowdowns find_overlap(const sc_link_sources *sources)
{
    const sc_profile *profile = sources->profile;
    sc_id run = 0;
    for (int64_t i = 0; profile && i < profile->n_transfers; i++) {
        const sc_transfer_row *row = &profile->transfers[i];
        if (row->load == SC_LOAD_BUSY && row->class_id == sources->class_id &&
            sc_profile_run_time(profile, row->run) >= sc_profile_run_time(profile, run))
            run = row->run;
    }
    if (!run)
        return (slowdowns){0};
    return (slowdowns){median_of_busy(profile, run, false), median_of_busy(profile, run, true)};
}

sc_links *sc_links_create(const sc_link_sources *sources)
{
    sc_links *links = sc_alloc(1, sizeof *links);
    *links = (sc_links){.sources = *sources,
                        .curves = sc_curves_of(sources->profile, sources->class_id),
                        .overlap = find_overlap(sources),
                        .factors =
                            sources->hardware ? sources->hardware->factors : sc_factors_neutral()};
    return links;
}

void sc_links_set_factors(sc_links *links, const sc_factors *factors)
{
    links->factors = *factors;
}

void sc_links_free(sc_links *links)
{
    if (links)
        sc_curves_free(&links->curves);
    free(links);
}

/* A ring sends this many messages, one after another. */
static int ring_steps(sc_collective operation, int ranks)
{
    return (ranks - 1) * (operation == SC_ALL_REDUCE ? 2 : 1);
}

static double ring_s(sc_collective operation, sc_group group, double bytes, double bytes_per_s,
                     double latency_s)
{
    return ring_steps(operation, group.ranks) * latency_s +
           bytes * sc_collective_bus_factor(operation, group.ranks) / bytes_per_s;
}

/* The messages that follow one another across the network. NCCL sends small ones along trees, but
 * has only rings for gathers and scatters. */
static double network_hops(sc_collective operation, sc_group group)
{
    if (group.nodes > 1 && (operation == SC_ALL_GATHER || operation == SC_REDUCE_SCATTER))
        return ring_steps(operation, group.ranks);
    return log2(group.nodes) * (operation == SC_ALL_REDUCE ? 2 : 1);
}

static double datasheet_s(const sc_links *links, sc_collective operation, sc_group group,
                          double bytes)
{
    const sc_hardware *hardware = links->sources.hardware;
    const double *factors = links->factors.of;
    const double crossing = bytes * sc_collective_bus_factor(operation, group.ranks);
    double wire_s = crossing / (hardware->node_bytes_per_s * factors[SC_FACTOR_NODE]);
    if (group.nodes > 1) {
        const double card = hardware->network_bytes_per_s * factors[SC_FACTOR_NETWORK] /
                            (1 + CONGESTION * log2(group.nodes / 2.0));
        /* A group's rings leave a node through each member's card. */
        const double leaving = operation == SC_ALL_TO_ALL ? bytes * (1 - 1.0 / group.nodes)
                                                          : crossing * group.nodes / group.ranks;
        wire_s = fmax(wire_s, leaving / card);
    }
    const double latency_s =
        hardware->node_latency_s + network_hops(operation, group) * factors[SC_FACTOR_LATENCY];
    /* Between the two regimes a transfer is slower than their sum, as nccl-tests' curves show. */
    return wire_s + latency_s + 0.7 * sqrt(wire_s * latency_s);
}

static double scaled_s(const sc_curve *curve, sc_collective operation, sc_group group, double bytes)
{
    const double theirs = sc_collective_bus_factor(curve->operation, curve->group.ranks);
    return sc_curve_at(curve, bytes * sc_collective_bus_factor(operation, group.ranks) / theirs).s;
}

/* False if the profile has nothing on that tier to go by. */
static bool price_from_curves(const sc_curves *curves, sc_collective operation, sc_group group,
                              double bytes, sc_price *out)
{
    const sc_curve *same = sc_curves_nearest(curves, operation, group);
    if (same && same->group.ranks == group.ranks && same->group.nodes == group.nodes) {
        *out = sc_curve_at(same, bytes);
        return true;
    }
    *out = (sc_price){.source = SC_INTERPOLATED};
    const sc_curve *send =
        same ? NULL : sc_curves_nearest(curves, SC_SEND, (sc_group){2, SC_MIN(group.nodes, 2)});
    const sc_curve *like = same || send ? same : sc_curves_nearest(curves, SC_ALL_REDUCE, group);
    if (send) {
        const int steps = ring_steps(operation, group.ranks);
        out->s =
            steps *
            sc_curve_at(send, bytes * sc_collective_bus_factor(operation, group.ranks) / steps).s;
    } else if (like) { /* at the same bus bandwidth */
        out->s = scaled_s(like, operation, group, bytes);
    }
    return send || like;
}

sc_price sc_links_price(sc_links *links, sc_collective operation, sc_group group, double bytes)
{
    const sc_link_sources *sources = &links->sources;
    const int tier = group.nodes > 1;
    if (group.ranks < 2 ||
        (bytes == 0 && (operation != SC_SEND || sources->bytes_per_s[tier] == 0)))
        return (sc_price){0};
    if (sources->bytes_per_s[tier] > 0)
        return (sc_price){
            ring_s(operation, group, bytes, sources->bytes_per_s[tier], sources->latency_s[tier]),
            SC_DATASHEET};
    sc_price price;
    if (price_from_curves(&links->curves, operation, group, bytes, &price))
        return price;
    if (sources->hardware) {
        links->stand_ins[tier] = sources->profile ? "the hardware's datasheet" : NULL;
        return (sc_price){datasheet_s(links, operation, group, bytes), SC_DATASHEET};
    }
    const double guess_s = ring_s(operation, group, bytes, GUESS_BYTES_PER_S, GUESS_LATENCY_S);
    if (!price_from_curves(&links->curves, operation, (sc_group){group.ranks, tier ? 1 : 2}, bytes,
                           &price)) {
        links->stand_ins[tier] = "100 Gb/s and 10 us";
        return (sc_price){guess_s, SC_DATASHEET};
    }
    links->stand_ins[tier] =
        tier ? "100 Gb/s and 10 us, or the links inside a node if those are slower"
             : "the links between nodes";
    return (sc_price){tier ? fmax(price.s, guess_s) : price.s, SC_DATASHEET};
}

sc_price sc_links_exposed(const sc_links *links, sc_price transfer, double compute_s)
{
    const slowdowns slow = links->overlap;
    if (slow.compute == 0)
        return (sc_price){transfer.s -
                              links->factors.of[SC_FACTOR_OVERLAP] * fmin(transfer.s, compute_s),
                          transfer.source};
    const double together_s = fmin(transfer.s * slow.transfer, compute_s * slow.compute);
    const double gained_s = together_s * (1 / slow.compute + 1 / slow.transfer - 1);
    return (sc_price){transfer.s - fmax(gained_s, 0), transfer.source};
}

const char *sc_links_stand_in(const sc_links *links, bool between_nodes)
{
    return links->stand_ins[between_nodes];
}
