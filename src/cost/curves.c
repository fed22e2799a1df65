#include "cost/curves.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/map.h"
#include "profile/roster.h"
#include "profile/taint.h"

#include <math.h>

typedef struct {
    int curve;
    int64_t bytes;
    double run_time_s;
    double *times_s;
    int64_t count;
} bucket;

typedef struct {
    sc_curves curves;
    double *swept_s; /* for each curve: when it was last measured, which outdates all before */
    bucket *buckets;
    int n_buckets;
    sc_map curve_at, bucket_at;
} collector;

static int curve_of(collector *c, const sc_transfer_row *row)
{
    const sc_group all = {row->ranks, SC_MIN(row->nodes, row->ranks)};
    const sc_group group = row->operation == SC_SEND ? sc_group_pair(all) : all;
    const sc_id key = (sc_id)row->operation << 56 | (sc_id)group.ranks << 28 | (sc_id)group.nodes;
    if (sc_map_get(&c->curve_at, key) < 0) {
        sc_map_put(&c->curve_at, key, c->curves.count);
        c->swept_s = sc_grow(c->swept_s, c->curves.count, sizeof *c->swept_s);
        c->swept_s[c->curves.count] = 0;
        SC_APPEND(c->curves.curves, c->curves.count,
                  (sc_curve){.operation = row->operation, .group = group});
    }
    return (int)sc_map_get(&c->curve_at, key);
}

static void collect(collector *c, const sc_transfer_row *row, double run_time_s)
{
    const int curve = curve_of(c, row);
    const sc_id key = (sc_id)row->bytes * 1000003 + (sc_id)curve;
    if (sc_map_get(&c->bucket_at, key) < 0) {
        sc_map_put(&c->bucket_at, key, c->n_buckets);
        SC_APPEND(c->buckets, c->n_buckets, (bucket){.curve = curve, .bytes = row->bytes});
    }
    bucket *b = &c->buckets[sc_map_get(&c->bucket_at, key)];
    if (run_time_s > b->run_time_s) {
        b->run_time_s = run_time_s;
        b->count = 0;
    }
    if (run_time_s == b->run_time_s)
        SC_APPEND(b->times_s, b->count, row->stats.median_s);
    if (row->class_id)
        c->swept_s[curve] = fmax(c->swept_s[curve], run_time_s);
}

static int smallest_first(const void *left, const void *right)
{
    const bucket *a = left, *b = right;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

sc_curves sc_curves_of(const sc_profile *profile, sc_id class_id)
{
    collector c = {.buckets = sc_alloc_growing(0, sizeof(bucket)),
                   .swept_s = sc_alloc_growing(0, sizeof(double))};
    bool *tainted = profile ? sc_tainted_transfers(profile) : NULL;
    sc_id run = 0;
    double run_time_s = 0;
    for (int64_t i = 0; profile && i < profile->n_transfers; i++) {
        const sc_transfer_row *row = &profile->transfers[i];
        if (row->run != run)
            run_time_s = sc_profile_run_time(profile, run = row->run);
        if (sc_transfer_is_training(row) && row->load == SC_LOAD_QUIET && row->ranks > 1 &&
            row->bytes > 0 && !tainted[i] &&
            (!row->class_id || (row->attempt == 0 && (!class_id || row->class_id == class_id))))
            collect(&c, row, run_time_s);
    }
    qsort(c.buckets, (size_t)c.n_buckets, sizeof(bucket), smallest_first);
    for (bucket *b = c.buckets; b < c.buckets + c.n_buckets; b++) {
        sc_curve *curve = &c.curves.curves[b->curve];
        if (b->run_time_s >= c.swept_s[b->curve]) {
            sc_median(b->times_s, b->count); /* Sorts. Of two middles, the healthy one is lower. */
            SC_APPEND(curve->points, curve->n_points,
                      (sc_point){(double)b->bytes, b->times_s[(b->count - 1) / 2]});
        }
        free(b->times_s);
    }
    int kept = 0;
    for (int i = 0; i < c.curves.count; i++)
        if (c.curves.curves[i].n_points > 0)
            c.curves.curves[kept++] = c.curves.curves[i];
    c.curves.count = kept;
    sc_map_free(&c.bucket_at);
    sc_map_free(&c.curve_at);
    free(tainted);
    free(c.buckets);
    free(c.swept_s);
    return c.curves;
}

void sc_curves_free(sc_curves *curves)
{
    for (int i = 0; i < curves->count; i++)
        free(curves->curves[i].points);
    free(curves->curves);
    *curves = (sc_curves){0};
}

static double ratio(double a, double b)
{
    return a > b ? a / b : b / a;
}

const sc_curve *sc_curves_nearest(const sc_curves *curves, sc_collective operation, sc_group group)
{
    const sc_curve *nearest = NULL;
    double least = INFINITY;
    for (const sc_curve *curve = curves->curves; curve && curve < curves->curves + curves->count;
         curve++) {
        if (curve->operation != operation || sc_group_tier(curve->group) != sc_group_tier(group))
            continue;
        /* The ranks in a node decide how many network cards work, so they count most. */
        const double by_node = ratio((double)curve->group.ranks / curve->group.nodes,
                                     (double)group.ranks / group.nodes);
        /* Two nodes are NCCL's best case, and say less of more nodes than any other count does. */
        const double unlike = (curve->group.nodes == 2) != (group.nodes == 2) ? 4 : 1;
        const double distance =
            by_node * by_node * by_node * ratio(curve->group.nodes, group.nodes) * unlike;
        if (distance < least) {
            least = distance;
            nearest = curve;
        }
    }
    return nearest;
}

sc_price sc_curve_at(const sc_curve *curve, double bytes)
{
    int above = 0;
    while (above < curve->n_points - 1 && curve->points[above].bytes < bytes)
        above++;
    const sc_point near = curve->points[above];
    if (near.bytes == bytes)
        return (sc_price){near.time_s, SC_MEASURED};
    const sc_point other =
        curve->n_points == 1 ? (sc_point){0, 0} : curve->points[above ? above - 1 : 1];
    double slope = (near.time_s - other.time_s) / (near.bytes - other.bytes);
    /* Beyond the ends, noise must not promise a higher bandwidth than twice the last one seen, nor
     * a latency below zero. */
    const double mean = near.time_s / near.bytes;
    if (bytes > near.bytes || above == 0)
        slope = fmin(fmax(slope, bytes > near.bytes ? mean / 2 : 0), mean);
    return (sc_price){near.time_s + slope * (bytes - near.bytes), SC_INTERPOLATED};
}
