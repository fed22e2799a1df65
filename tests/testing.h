/* cmocka, the headers that it needs first, and a few assertions of our own. */
#ifndef SC_TESTING_H
#define SC_TESTING_H
#include "base/error.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* fail_msg does not return; abort tells static analysis so. */
#define assert_that(condition, ...)                                                                \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg(__VA_ARGS__);                                                                 \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* These two need an sc_error called `err`. */
#define assert_ok(call) assert_that((call) == SC_OK, "%s: %s", #call, err.message)
#define assert_refused(call, words)                                                                \
    do {                                                                                           \
        assert_int_equal((call), SC_ERR_INPUT);                                                    \
        assert_that(strstr(err.message, (words)), "'%s' lacks '%s'", err.message, (words));        \
    } while (0)

/* Within `tolerance` as a share of the expected value. */
#define assert_near(actual, expected, tolerance)                                                   \
    do {                                                                                           \
        const double near_actual = (double)(actual), near_expected = (double)(expected);           \
        assert_that(fabs(near_actual - near_expected) <= fabs(near_expected) * (tolerance),        \
                    "%s is %.12g, not %.12g", #actual, near_actual, near_expected);                \
    } while (0)

#endif
