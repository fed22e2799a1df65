/* CTest starts this with OPENBLAS_CORETYPE=Prescott, the kernel that OpenBLAS takes by itself on a
 * processor that it does not know. */
#include "kernels/cases.h"
#include "tests/kernels/rig.h"
#include "tests/testing.h"

#include <dlfcn.h>

/* Whether OpenBLAS, as it loaded, took a kernel that wastes this processor. */
static bool started_slow(void)
{
#ifdef __x86_64__
    const char *(*kernel)(void) = dlsym(RTLD_DEFAULT, "openblas_get_corename");
    return kernel && strcmp(kernel(), "Prescott") == 0 && __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

static double *gemm(rig *r)
{
    rig_run(r, SC_FORWARD);
    return rig_read(r, r->work->output, VALUE);
}

TEST(a_fallback_kernel_is_replaced_unless_the_user_chose_it)
{
    const int linear = 2;
    assert_string_equal(sc_case_name(linear), "linear");
    if (!started_slow())
        skip();
    rig *chosen = rig_create(sc_case_create(linear, SC_FP32, false), true);
    assert_string_equal(chosen->engine.info.kernel, "Prescott");
    double *before = gemm(chosen);
    unsetenv("OPENBLAS_CORETYPE");
    rig *replaced = rig_create(sc_case_create(linear, SC_FP32, false), true);
    assert_string_not_equal(replaced->engine.info.kernel, "Prescott");
    double *after = gemm(replaced);
    for (int64_t i = 0; i < rig_count(replaced, replaced->work->output); i++)
        assert_true(fabs(after[i] - before[i]) < 1e-5);
    free(after);
    free(before);
    rig_free(replaced);
    rig_free(chosen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fallback_kernel_is_replaced_unless_the_user_chose_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
