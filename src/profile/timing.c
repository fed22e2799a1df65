#include "profile/timing.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/map.h"
#include "profile/health.h"

#include <math.h>

typedef struct {
    const sc_compute_row *row;
    double run_time_s;
} entry;

struct sc_timings {
    entry *entries; /* by class and work, then newest run first */
    int64_t count;
    sc_map first_at, slowdown_at;
    double *slowdowns;
    int n_slowdowns;
};

static sc_id pair_key(sc_id first, sc_id second)
{
    return sc_hash_bytes(first, &second, sizeof second);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int in_order(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    const int keys[] = {COMPARE(a->row->class_id, b->row->class_id),
                        COMPARE(a->row->work, b->row->work), COMPARE(b->run_time_s, a->run_time_s),
                        COMPARE(a->row->run, b->row->run)};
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

sc_timings *sc_timings_create(const sc_profile *profile)
{
    sc_timings *timings = sc_alloc(1, sizeof *timings);
    timings->entries = sc_alloc(profile->n_compute, sizeof *timings->entries);
    for (int64_t i = 0; i < profile->n_compute; i++) {
        const sc_compute_row *row = &profile->compute[i];
        if (row->load == SC_LOAD_QUIET && row->attempt == 0)
            timings->entries[timings->count++] =
                (entry){row, sc_profile_run_time(profile, row->run)};
    }
    qsort(timings->entries, (size_t)timings->count, sizeof(entry), in_order);
    for (int64_t i = timings->count - 1; i >= 0; i--)
        sc_map_put(&timings->first_at,
                   pair_key(timings->entries[i].row->class_id, timings->entries[i].row->work), i);
    for (int64_t i = 0; i < profile->n_runs; i++)
        note_slow_devices(timings, profile, profile->runs[i].id);
    return timings;
}

void sc_timings_free(sc_timings *timings)
{
    if (!timings)
        return;
    sc_map_free(&timings->first_at);
    sc_map_free(&timings->slowdown_at);
    free(timings->slowdowns);
    free(timings->entries);
    free(timings);
}

static void add_pass(const sc_timings *timings, const entry *rows, int64_t count, sc_pass pass,
                     sc_timing *timing)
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
        timing->peak_bytes = SC_MAX(timing->peak_bytes, row->peak_bytes);
        timing->workspace_bytes = SC_MAX(timing->workspace_bytes, row->workspace_bytes);
        timing->precision = row->precision;
        timing->fallback = row->fallback;
        timing->out_of_memory = false;
    }
    timing->pass_s[pass] = n > 0 ? sc_median(times_s, n) : 0;
    timing->spread_s = hypot(timing->spread_s, spread_s);
    free(times_s);
}

sc_timing sc_timings_find(const sc_timings *timings, sc_id class_id, sc_id work)
{
    const int64_t first = sc_map_get(&timings->first_at, pair_key(class_id, work));
    sc_timing timing = {.found = first >= 0, .out_of_memory = first >= 0, .fallback = ""};
    if (first < 0)
        return timing;
    const entry *rows = &timings->entries[first];
    int64_t count = 1;
    while (first + count < timings->count && in_order(rows, rows + count) == 0)
        count++;
    for (sc_pass pass = SC_FORWARD; pass < SC_N_PASSES; pass++)
        add_pass(timings, rows, count, pass, &timing);
    return timing;
}
