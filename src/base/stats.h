/* Summaries of timings that one outlier does not move. */
#ifndef SC_STATS_H
#define SC_STATS_H
#include <stdint.h>

typedef struct {
    double median_s, min_s;
    double spread_s; /* 1.4826 x the median absolute deviation: sigma, if the noise is normal */
    int64_t samples;
} sc_stats;

/* Sorts `values`, of which there is at least one. */
double sc_median(double *values, int64_t count);

/* The value that `share` of the others lie below, rounded down to one of them. Reorders `values`,
 * of which there is at least one. */
double sc_quantile(double *values, int count, double share);

/* At least one sample. */
sc_stats sc_stats_of(const double *samples_s, int64_t count);

#endif
