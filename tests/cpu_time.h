/* The CPU time that this process has used, which other programs disturb less than the wall clock.
 */
#ifndef SC_TEST_CPU_TIME_H
#define SC_TEST_CPU_TIME_H
#include <time.h>

static inline double cpu_time_s(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

#endif
