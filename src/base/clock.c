#include "base/clock.h"

#include <time.h>

static double read_s(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double sc_clock_now_s(void)
{
    return read_s(CLOCK_MONOTONIC);
}

double sc_clock_unix_s(void)
{
    return read_s(CLOCK_REALTIME);
}

void sc_clock_sleep(double duration_s)
{
    struct timespec duration = {.tv_sec = (time_t)duration_s};
    duration.tv_nsec = (long)((duration_s - (double)duration.tv_sec) * 1e9);
    nanosleep(&duration, NULL);
}
