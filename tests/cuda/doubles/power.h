/* The mocks' GPU draws power by a known curve, in its virtual time. At a share x of the top clock
 * a kernel takes 1 / x of its time and draws 100 + 200 x^3 W, so its energy is least at x = 0.63.
 * A kernel that only waits draws 60 W. The counter moves every 100 ms, as an A100's does.
 *
 * DOUBLE_CLOCK_LOG=FILE   gets a line "GPU MHZ" for each lock, and "GPU 0" for each reset
 * DOUBLE_SIGNAL=N         is raised at the first reading below the top clock
 * DOUBLE_QUIRK=...        no-permission (to lock clocks), stuck-counter or power-cap */
#ifndef SC_TEST_DOUBLE_POWER_H
#define SC_TEST_DOUBLE_POWER_H
#include <stdbool.h>

enum { DOUBLE_TOP_MHZ = 1410, DOUBLE_LOWEST_MHZ = 210, DOUBLE_STEP_MHZ = 15 };

typedef struct {
    unsigned locked_mhz; /* 0: the top clock */
    double now_s, energy_j, counter_j;
} double_power;

extern double_power double_gpu_power;

/* Both give the time that passes. `top_s` is the kernel's at the top clock. */
double double_work(double top_s);
double double_wait(double duration_s);

#endif
