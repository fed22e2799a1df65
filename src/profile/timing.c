#include "profile/timing.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/map.h"
#include "profile/health.h"
#include "profile/throttle.h"

#include <math.h>

/* A larger microbatch takes no less time, and no more for each sequence. Kernels change with the
 * shape, so only a point that breaks these rules by more than this is in doubt. */
#define SHAPE_SLACK 1.25

/* A program on a core's other hardware thread slows it by up to half. An attempt that took longer
 * still had lost the core itself, which a training job would not. */
#define SHARED_CORE_SLOWDOWN 1.6

typedef struct {
    const sc_compute_row *row;
    double run_time_s;
} entry;

/* One work on one class, in the newest run that has it. */
typedef struct {
    sc_id class_id, work;
    sc_timing timing;
    double quickest_s, mean_s; /* of its attempts */
    double slower_of_two_s;    /* the mean over all pairs of them */
} point;

struct sc_timings {
    point *points;
    int64_t n_points;
    sc_map point_at, slowdown_at;
    double *slowdowns;
    int n_slowdowns;
};

static sc_id pair_key(sc_id first, sc_id second)
{
    return sc_hash_bytes(first, &second, sizeof second);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* By class and work, then newest run first, then by attempt. */
static int in_order(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    const int keys[] = {COMPARE(a->row->class_id, b->row->class_id),
                        COMPARE(a->row->work, b->row->work), COMPARE(b->run_time_s, a->run_time_s),
                        COMPARE(a->row->run, b->row->run),
                        COMPARE(a->row->attempt, b->row->attempt)};
    for (int i = 0; i < SC_COUNT(keys); i++)
        if (keys[i])
            return keys[i];
    return 0;
}

static void note_slow_devices(sc_timings *timings, const sc_profile *profile, sc_id run)
{
    sc_roster roster = sc_roster_of(profile, run);
    sc_health health = sc_health_of_devices(profile, &roster);
    for (int i = 0; i < health.n_devices; i++) {
        sc_map_put(&timings->slowdown_at, pair_key(run, (sc_id)health.devices[i].rank),
                   timings->n_slowdowns);
        SC_APPEND(timings->slowdowns, timings->n_slowdowns, health.devices[i].slowdown);
    }
    sc_health_free(&health);
    sc_roster_free(&roster);
}

/* Gives the pass's time. `samples` is set to the most that a rank took. */
static double add_pass(const sc_timings *timings, const entry *rows, int64_t count, sc_pass pass,
                       sc_timing *timing, int64_t *samples)
{
    double *times_s = sc_alloc(count, sizeof *times_s), spread_s = 0;
    int64_t n = 0;
    for (int64_t i = 0; i < count; i++) {
        const sc_compute_row *row = rows[i].row;
        if (row->pass != pass || row->result != SC_RESULT_OK)
            continue;
        const int64_t slow =
            sc_map_get(&timings->slowdown_at, pair_key(row->run, (sc_id)row->rank));
        times_s[n++] = row->stats.median_s / (slow < 0 ? 1 : timings->slowdowns[slow]);
        spread_s = fmax(spread_s, row->stats.spread_s);
        *samples = SC_MAX(*samples, row->stats.samples);
        timing->peak_bytes = SC_MAX(timing->peak_bytes, row->peak_bytes);
        timing->workspace_bytes = SC_MAX(timing->workspace_bytes, row->workspace_bytes);
        timing->throttled |= sc_throttle_cause_of(row->throttle_reasons).name != NULL;
        timing->precision = row->precision;
        timing->fallback = row->fallback;
        timing->out_of_memory = false;
    }
    timing->pass_s[pass] = n > 0 ? sc_median(times_s, n) : 0;
    timing->spread_s = hypot(timing->spread_s, spread_s);
    free(times_s);
    return timing->pass_s[pass];
}

static void doubt(point *p, double by_s)
{
    if (p->quickest_s > 0 && by_s > SC_NOISY_SHARE * p->quickest_s)
        p->timing.noise = fmax(p->timing.noise, by_s / p->quickest_s);
}

/* `rows` are of one work in one run. Its time is as sure as the median of its samples, and as the
 * second quickest attempt confirms it. */
static point point_of(const sc_timings *timings, const entry *rows, int64_t count)
{
    const sc_timing nothing = {.found = true, .out_of_memory = true, .fallback = ""};
    point p = {rows->row->class_id, rows->row->work, nothing, INFINITY, 0, 0};
    double *times_s = sc_alloc(count, sizeof *times_s), sampled_s = 0, all_samples = 0;
    int attempts = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        while (end < count && rows[end].row->attempt == rows[first].row->attempt)
            end++;
        sc_timing timing = nothing;
        double time_s = 0;
        int64_t samples = 0;
        for (sc_pass pass = SC_FORWARD; pass < SC_N_PASSES; pass++)
            time_s += add_pass(timings, rows + first, end - first, pass, &timing, &samples);
        if (timing.out_of_memory)
            continue;
        if (time_s < p.quickest_s) {
            p.timing = timing;
            p.quickest_s = time_s;
        }
        times_s[attempts++] = time_s;
        sampled_s += time_s * (double)samples;
        all_samples += (double)samples;
    }
    p.timing.run = rows->row->run;
    p.timing.attempts = attempts;
    p.timing.sampled_s = sampled_s;
    p.quickest_s = attempts ? p.quickest_s : 0;
    doubt(&p, 1.25 * p.timing.spread_s / sqrt(fmax(all_samples, 1))); /* a median's error */
    if (attempts > 1) {
        sc_median(times_s, attempts); /* Sorts. */
        doubt(&p, times_s[1] - times_s[0]);
    }
    int n = 0;
    while (n < attempts && times_s[n] <= SHARED_CORE_SLOWDOWN * p.quickest_s)
        n++;
    for (int i = 0; i < n; i++) { /* Of n x n ordered pairs, attempt i is the slower in 2i + 1. */
        p.mean_s += times_s[i] / n;
        p.slower_of_two_s += times_s[i] * (2 * i + 1) / (n * n);
    }
    free(times_s);
    return p;
}

static void collect_points(sc_timings *timings, const sc_profile *profile)
{
    entry *entries = sc_alloc(profile->n_compute, sizeof *entries);
    int64_t count = 0;
    for (const sc_compute_row *row = profile->compute; row < profile->compute + profile->n_compute;
         row++)
        if (row->load == SC_LOAD_QUIET)
            entries[count++] = (entry){row, sc_profile_run_time(profile, row->run)};
    qsort(entries, (size_t)count, sizeof(entry), in_order);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        const sc_compute_row *row = entries[first].row;
        const sc_id key = pair_key(row->class_id, row->work);
        while (end < count && entries[end].row->class_id == row->class_id &&
               entries[end].row->work == row->work && entries[end].row->run == row->run)
            end++;
        if (sc_map_get(&timings->point_at, key) >= 0) /* A newer run had it. */
            continue;
        sc_map_put(&timings->point_at, key, timings->n_points);
        SC_APPEND(timings->points, timings->n_points,
                  point_of(timings, entries + first, end - first));
    }
    free(entries);
}

static point *find_point(const sc_timings *timings, sc_id class_id, sc_id work)
{
    const int64_t at = sc_map_get(&timings->point_at, pair_key(class_id, work));
    return at < 0 ? NULL : &timings->points[at];
}

/* A layer at two microbatch sizes. Its samples can agree, and all be slow, while something else
 * runs; then only its neighbour shows it. A second attempt may confirm a cost for each sequence. */
static void compare_sizes(point *smaller, point *larger, double ratio)
{
    if (!smaller || !larger || smaller->quickest_s == 0 || larger->quickest_s == 0)
        return;
    if (smaller->quickest_s > SHAPE_SLACK * larger->quickest_s)
        doubt(smaller, smaller->quickest_s - larger->quickest_s);
    if (larger->timing.attempts == 1 &&
        larger->quickest_s > SHAPE_SLACK * ratio * smaller->quickest_s)
        doubt(larger, larger->quickest_s - ratio * smaller->quickest_s);
}

/* A run lists each layer's microbatch sizes in rising order. */
static void compare_all_sizes(sc_timings *timings, const sc_profile *profile)
{
    sc_map previous_at = {0};
    for (int64_t i = 0; i < profile->n_layers; i++) {
        const sc_layer_row *row = &profile->layers[i];
        const int place[] = {row->first, row->shard.tp, row->shard.cp, row->shard.ep};
        const sc_id key = sc_hash_bytes(row->run, place, sizeof place);
        const int64_t at = sc_map_get(&previous_at, key);
        sc_map_put(&previous_at, key, i);
        if (at < 0 || sc_profile_run(profile, row->run)->origin != SC_ORIGIN_MEASURED)
            continue;
        const sc_layer_row *before = &profile->layers[at];
        const double ratio = (double)row->shard.microbatch / before->shard.microbatch;
        for (int64_t c = 0; ratio > 1 && c < profile->n_classes; c++)
            compare_sizes(find_point(timings, profile->classes[c].id, before->work),
                          find_point(timings, profile->classes[c].id, row->work), ratio);
    }
    sc_map_free(&previous_at);
}

/* Other programs slow a CPU down for seconds at a time, and will do so in training too. Which
 * points they hit is chance, and would decide close rankings. So each point keeps its quickest
 * attempt, and all of a run are stretched alike, by what its attempts lost on average. Ranks wait
 * for each other, so where there are several, the slower of two attempts counts. */
static void share_interference(sc_timings *timings, const sc_profile *profile,
                               const sc_run_row *run, sc_id class_id)
{
    const bool has_peers = sc_profile_device(profile, run->id, 1) != NULL;
    point *const end = timings->points + timings->n_points;
    double quickest_s = 0, mean_s = 0;
    for (const point *p = timings->points; p < end; p++)
        if (p->timing.run == run->id && p->class_id == class_id && p->work != run->probe) {
            quickest_s += p->quickest_s;
            mean_s += has_peers ? p->slower_of_two_s : p->mean_s;
        }
    for (point *p = timings->points; quickest_s > 0 && p < end; p++)
        for (int pass = 0;
             p->timing.run == run->id && p->class_id == class_id && pass < SC_N_PASSES; pass++)
            p->timing.pass_s[pass] *= mean_s / quickest_s;
}

sc_timings *sc_timings_create(const sc_profile *profile)
{
    sc_timings *timings = sc_alloc(1, sizeof *timings);
    for (int64_t i = 0; i < profile->n_runs; i++)
        note_slow_devices(timings, profile, profile->runs[i].id);
    collect_points(timings, profile);
    compare_all_sizes(timings, profile);
    for (int64_t c = 0; c < profile->n_classes; c++)
        for (int64_t i = 0; profile->classes[c].shares_memory && i < profile->n_runs; i++)
            share_interference(timings, profile, &profile->runs[i], profile->classes[c].id);
    return timings;
}

void sc_timings_free(sc_timings *timings)
{
    if (!timings)
        return;
    sc_map_free(&timings->point_at);
    sc_map_free(&timings->slowdown_at);
    free(timings->slowdowns);
    free(timings->points);
    free(timings);
}

sc_timing sc_timings_find(const sc_timings *timings, sc_id class_id, sc_id work)
{
    const point *p = find_point(timings, class_id, work);
    return p ? p->timing : (sc_timing){.fallback = ""};
}
