#include "tests/cuda/doubles/fabric.h"

#include "base/hash.h"
#include "tests/cuda/doubles/doubles.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#define WIRE_SPREAD 0.02
#define NOISE 0.01
#define MOST_SKEW_S 40e-6

int double_own_gpu;

static uint64_t seed(void)
{
    return (uint64_t)double_setting("DOUBLE_SEED", 0);
}

bool double_same_node(int gpu, int other)
{
    const int64_t per_node = double_setting("DOUBLE_GPUS_PER_NODE", INT_MAX);
    return gpu / per_node == other / per_node;
}

static bool is_degraded(int from, int to)
{
    const char *gpus = getenv("DOUBLE_SLOW_NVLINK");
    if (!gpus)
        return false;
    char *rest;
    const long first = strtol(gpus, &rest, 10);
    const int peer = first == from ? to : from;
    return (first == from || first == to) && (!*rest || strtol(rest + 1, NULL, 10) == peer);
}

double double_wire_rate(int from, int to)
{
    uint64_t wire = seed() << 32 | (uint64_t)from << 16 | (uint64_t)to;
    const double quality = seed() ? 1 + WIRE_SPREAD * (2 * sc_random_unit(&wire) - 1) : 1;
    if (!double_same_node(from, to))
        return quality * DOUBLE_NIC_RATE;
    return quality * DOUBLE_NVLINK_RATE / (is_degraded(from, to) ? 2 : 1);
}

/* In [0, 1). Each GPU has its own sequence, which starts again with a new seed. */
static double draw(void)
{
    static uint64_t started_from, state;
    const uint64_t start = ~(seed() << 32 | (uint64_t)double_own_gpu);
    if (start != started_from)
        state = started_from = start;
    return sc_random_unit(&state);
}

double double_jitter(void)
{
    if (!seed())
        return 1;
    const double radius = sqrt(-2 * log(1 - draw())); /* Box and Muller */
    return 1 + NOISE * radius * cos(2 * M_PI * draw());
}

double double_skew_s(void)
{
    return seed() ? MOST_SKEW_S * (1 + draw()) / 2 : 0;
}
