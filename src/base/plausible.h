/* One check of plausibility for each quantity, wherever it enters: a flag, a file or a fit.
 *
 * A value is refused if no real machine has it and the same number in another unit is ordinary, as
 * a memory of 80 bytes is. The message names that unit. Any other value is taken as given: zero,
 * and what-ifs such as a link of 1e18 bytes a second. plausible.c has the bounds and reasons. */
#ifndef SC_PLAUSIBLE_H
#define SC_PLAUSIBLE_H
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* In bytes and seconds, unless a comment names the unit. */
typedef enum {
    SC_DEVICE_MEMORY,
    SC_PEAK_MEMORY, /* that a training run used */
    SC_RESERVED_MEMORY,
    SC_MEMORY_RATE,
    SC_LINK_RATE,
    SC_LINK_LATENCY,
    SC_LAUNCH_TIME, /* to issue one kernel */
    SC_LAYER_TIME,  /* one pass of a layer or of a stage */
    SC_STEP_TIME,
    SC_STEP_OVERHEAD,
    SC_TRANSFER_TIME,
    SC_PEAK_TFLOPS, /* TFLOP/s */
    SC_POWER_W,     /* watts */
    SC_CLOCK_MHZ,   /* MHz */
    SC_TOKEN_COUNT, /* of a whole training run */
    SC_N_QUANTITIES
} sc_quantity;

/* For a number that came without a unit. */
sc_status sc_quantity_check(sc_quantity quantity, double value, sc_error *err);

/* Parses what is said of a real machine, where a written unit may be a slip too, as in 80MB. */
sc_status sc_quantity_parse(sc_quantity quantity, const char *text, double *out, sc_error *err);

/* Parses a supposition, where a written unit is believed. */
sc_status sc_quantity_parse_what_if(sc_quantity quantity, const char *text, double *out,
                                    sc_error *err);

/* For a measurement that has an estimate. It is refused if it is far from `expected`, and another
 * unit brings it near. */
sc_status sc_quantity_check_against(sc_quantity quantity, const char *text, double expected,
                                    sc_error *err);

/* For the time of a send or a collective, which depends on its size. */
sc_status sc_transfer_check(int64_t bytes, double time_s, sc_error *err);

double sc_quantity_most(sc_quantity quantity); /* that a real machine has */
bool sc_quantity_is_readable(sc_quantity quantity, const char *text);
bool sc_quantity_is_ordinary(sc_quantity quantity, double value);

#endif
