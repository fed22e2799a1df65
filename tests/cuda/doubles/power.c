#include "tests/cuda/doubles/power.h"

#include <stdint.h>

#define UPDATE_S 0.1

double_power double_gpu_power;

static double draw(double duration_s, double power_w)
{
    double_power *p = &double_gpu_power;
    const double update_s = (double)(int64_t)((p->now_s + duration_s) / UPDATE_S) * UPDATE_S;
    if (update_s > p->now_s)
        p->counter_j = p->energy_j + power_w * (update_s - p->now_s);
    p->now_s += duration_s;
    p->energy_j += power_w * duration_s;
    return duration_s;
}

double double_work(double top_s)
{
    const unsigned mhz = double_gpu_power.locked_mhz;
    const double x = mhz ? (double)mhz / DOUBLE_TOP_MHZ : 1;
    return draw(top_s / x, 100 + 200 * x * x * x);
}

double double_wait(double duration_s)
{
    return draw(duration_s, 60);
}
