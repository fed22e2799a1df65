/* When sampling starts and stops, on the CPU backend with a scripted clock. */
#include "base/clock.h"
#include "kernels/cases.h"
#include "kernels/sample.h"
#include "tests/kernels/rig.h"
#include "tests/testing.h"

static double (*script)(int cycle);
static int n_timings;

static sc_status scripted_stop(sc_device *device, double timeout_s, double *elapsed_s,
                               sc_error *err)
{
    (void)device, (void)timeout_s, (void)err;
    *elapsed_s = script(n_timings++);
    return SC_OK;
}

/* Every third cycle is throttled for another reason, at a lower clock. */
static sc_device_state scripted_state(sc_device *device)
{
    (void)device;
    return n_timings % 3 ? (sc_device_state){2e9, 0} : (sc_device_state){1e9, 1 << n_timings % 2};
}

static sc_sample result;

/* An optimizer step has one pass, so each timing is a cycle. */
static sc_stats sample_after(double settle_s, double (*cycle_s)(int), sc_sampling sampling)
{
    sc_error err;
    rig *r = rig_create(sc_work_create_update(&(sc_job){0}, 16), false);
    sc_backend backend = *r->engine.backend;
    sc_engine engine = r->engine;
    backend.device.timer_stop = scripted_stop;
    backend.device.state = scripted_state;
    engine.backend = &backend;
    engine.info.settle_s = settle_s;
    script = cycle_s;
    n_timings = 0;
    assert_ok(sc_sample_work(&engine, r->work, &sampling, &result, &err));
    assert_int_equal(result.passes[SC_FORWARD].samples, 0);
    rig_free(r);
    return result.passes[SC_UPDATE];
}

static sc_stats sample(double (*cycle_s)(int), sc_sampling sampling)
{
    return sample_after(0, cycle_s, sampling);
}

static double cold_at_first(int cycle)
{
    return 1e-3 * (1 + 3 * exp(-cycle / 5.0));
}

TEST(a_short_and_a_long_warm_up_agree)
{
    sc_sampling sampling = sc_sampling_default();
    assert_near(sample(cold_at_first, sampling).median_s, 1e-3, 0.005);
    sampling.warm_up_s *= 10;
    assert_near(sample(cold_at_first, sampling).median_s, 1e-3, 0.005);
}

static double slow_to_load(int cycle)
{
    return cycle == 0 ? 5 : cycle < 20 ? 1.5e-3 : 1e-3;
}

TEST(loading_the_kernels_is_no_part_of_the_warm_up)
{
    assert_near(sample(slow_to_load, sc_sampling_default()).median_s, 1e-3, 0);
}

/* Steady and too fast for two seconds, until the power limit takes hold. */
static double boosted_at_first(int cycle)
{
    return cycle < 200 ? 0.010 : 0.012;
}

TEST(a_device_gets_the_time_that_its_clock_takes_to_settle)
{
    assert_near(sample_after(3, boosted_at_first, sc_sampling_default()).median_s, 0.012, 0);
}

TEST(a_device_that_has_just_worked_settles_only_for_as_long_as_it_rested)
{
    sc_sampling sampling = sc_sampling_default();
    sampling.settled_at_s = sc_clock_now_s();
    assert_near(sample_after(1e3, boosted_at_first, sampling).median_s, 0.010, 0);
    sampling.settled_at_s = 1e-9;
    assert_near(sample_after(3, boosted_at_first, sampling).median_s, 0.012, 0);
}

TEST(a_program_can_be_brought_to_that_clock_without_sampling)
{
    sc_error err;
    sc_program *program;
    const sc_sampling sampling = sc_sampling_default();
    rig *r = rig_create(sc_work_create_update(&(sc_job){0}, 16), false);
    sc_backend backend = *r->engine.backend;
    sc_engine engine = r->engine;
    backend.device.timer_stop = scripted_stop;
    engine.backend = &backend;
    script = boosted_at_first;
    n_timings = 0;
    assert_ok(sc_program_create(&engine, r->work, (sc_program_options){0}, &program, &err));
    assert_ok(sc_sample_settle(&engine, program, &sampling, &err));
    assert_int_equal(n_timings, 0);
    engine.info.settle_s = 3; /* 200 cycles of 10 ms, and 84 of 12 */
    assert_ok(sc_sample_settle(&engine, program, &sampling, &err));
    assert_in_range(n_timings, 284, 287);
    sc_program_free(program);
    rig_free(r);
}

static double tiny(int cycle)
{
    (void)cycle;
    return 1e-6;
}

/* One cycle loads the kernels, and steady times need twice the fewest samples. */
TEST(a_tiny_work_does_not_wait_for_the_clock)
{
    const sc_sampling sampling = sc_sampling_default();
    sample_after(3, tiny, sampling);
    assert_int_equal(n_timings, 1 + 10 * sampling.max_samples + 2 * sampling.min_samples);
}

static double steady(int cycle)
{
    (void)cycle;
    return 0.01;
}

TEST(steady_times_end_the_sampling_early)
{
    const sc_sampling sampling = sc_sampling_default();
    assert_int_equal(sample(steady, sampling).samples, 2 * sampling.min_samples);
}

TEST(the_clock_is_the_median_of_the_samples_and_no_throttle_reason_is_lost)
{
    sample(steady, sc_sampling_default());
    assert_near(result.state.clock_hz, 2e9, 0);
    assert_int_equal(result.state.throttle_reasons, 3);
}

static double noisy(int cycle)
{
    return 0.1 + 0.02 * (cycle % 3 - 1);
}

TEST(noisy_times_spend_the_budget_and_show_their_spread)
{
    sc_sampling sampling = sc_sampling_default();
    sampling.budget_s = 2.95;
    const sc_stats stats = sample(noisy, sampling);
    assert_int_equal(stats.samples, 30);
    assert_near(stats.median_s, 0.1, 1e-12);
    assert_near(stats.spread_s, 1.4826 * 0.02, 1e-9);
}

static double very_long(int cycle)
{
    return cycle == 0 ? 70 : 60;
}

TEST(a_pass_longer_than_the_budget_is_warmed_up_and_timed_once)
{
    const sc_stats stats = sample(very_long, sc_sampling_default());
    assert_int_equal(n_timings, 2);
    assert_near(stats.median_s, 60, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_and_a_long_warm_up_agree),
        cmocka_unit_test(loading_the_kernels_is_no_part_of_the_warm_up),
        cmocka_unit_test(a_device_gets_the_time_that_its_clock_takes_to_settle),
        cmocka_unit_test(a_device_that_has_just_worked_settles_only_for_as_long_as_it_rested),
        cmocka_unit_test(a_program_can_be_brought_to_that_clock_without_sampling),
        cmocka_unit_test(a_tiny_work_does_not_wait_for_the_clock),
        cmocka_unit_test(steady_times_end_the_sampling_early),
        cmocka_unit_test(the_clock_is_the_median_of_the_samples_and_no_throttle_reason_is_lost),
        cmocka_unit_test(noisy_times_spend_the_budget_and_show_their_spread),
        cmocka_unit_test(a_pass_longer_than_the_budget_is_warmed_up_and_timed_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
