#include "base/stats.h"

#include "base/alloc.h"

#include <assert.h>
#include <math.h>

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double sc_median(double *values, int64_t count)
{
    assert(count > 0);
    qsort(values, (size_t)count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Hoare's selection: sorting the links of a large job would take as long as reading them. */
double sc_quantile(double *values, int count, double share)
{
    const int wanted = (int)(share * (count - 1));
    for (int first = 0, last = count - 1; first < last;) {
        const double pivot = values[wanted];
        int low = first, high = last;
        while (low <= high) {
            while (values[low] < pivot)
                low++;
            while (values[high] > pivot)
                high--;
            if (low > high)
                break;
            const double swapped = values[low];
            values[low++] = values[high];
            values[high--] = swapped;
        }
        first = high < wanted ? low : first;
        last = wanted < low ? high : last;
    }
    return values[wanted];
}

sc_stats sc_stats_of(const double *samples_s, int64_t count)
{
    double *values = sc_copy(samples_s, count, sizeof *values);
    sc_stats stats = {.median_s = sc_median(values, count), .samples = count};
    stats.min_s = values[0];
    for (int64_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - stats.median_s);
    stats.spread_s = 1.4826 * sc_median(values, count);
    free(values);
    return stats;
}
