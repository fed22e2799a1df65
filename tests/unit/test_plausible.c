#include "base/plausible.h"
#include "tests/testing.h"

TEST(a_number_in_another_unit_is_refused_with_that_unit)
{
    static const struct {
        sc_quantity quantity;
        const char *text, *remedy;
    } slips[] = {{SC_DEVICE_MEMORY, "80", "as 80GiB"},
                 {SC_DEVICE_MEMORY, "81559", "as 81559MiB"},
                 {SC_DEVICE_MEMORY, "80MB", "as 80GiB"},
                 {SC_DEVICE_MEMORY, "40960GiB", "as 40960MiB"},
                 {SC_DEVICE_MEMORY, "85899345920GiB", "as 85899345920B"},
                 {SC_PEAK_MEMORY, "51.2", "as 51.2GiB"},
                 {SC_RESERVED_MEMORY, "5", "as 5GiB"},
                 {SC_MEMORY_RATE, "3.35GB/s", "as 3.35TB/s"},
                 {SC_LINK_RATE, "450", "GB/s or Gb/s"},
                 {SC_LINK_RATE, "25000", "as 25000MB/s"},
                 {SC_LINK_LATENCY, "5", "as 5us"},
                 {SC_LAUNCH_TIME, "4", "as 4us"},
                 {SC_LAYER_TIME, "15000", "as 15000us"},
                 {SC_STEP_TIME, "14200", "as 14200ms"},
                 {SC_PEAK_TFLOPS, "989e12", "FLOP/s, write it as 989"},
                 {SC_POWER_W, "83640", "milliwatts, write it as 83.64"},
                 {SC_CLOCK_MHZ, "1.41", "GHz, write it as 1410"},
                 {SC_TOKEN_COUNT, "15", "B or T"}};
    sc_error err;
    double value;
    for (size_t i = 0; i < sizeof slips / sizeof *slips; i++)
        assert_refused(sc_quantity_parse(slips[i].quantity, slips[i].text, &value, &err),
                       slips[i].remedy);
}

TEST(real_values_and_what_ifs_are_taken_as_given)
{
    static const struct {
        sc_quantity quantity;
        const char *text;
        double value;
    } given[] = {{SC_DEVICE_MEMORY, "1000GB", 1e12}, {SC_DEVICE_MEMORY, "1e15", 1e15},
                 {SC_DEVICE_MEMORY, "80MB", 80e6},   {SC_DEVICE_MEMORY, "5e7", 5e7},
                 {SC_RESERVED_MEMORY, "0", 0},       {SC_LINK_RATE, "1e18", 1e18},
                 {SC_LINK_RATE, "1e9", 1e9},         {SC_LINK_LATENCY, "0.001", 1e-3},
                 {SC_LINK_LATENCY, "5s", 5},         {SC_LAYER_TIME, "1e-9", 1e-9}};
    sc_error err;
    double value;
    for (size_t i = 0; i < sizeof given / sizeof *given; i++) {
        assert_ok(sc_quantity_parse_what_if(given[i].quantity, given[i].text, &value, &err));
        assert_near(value, given[i].value, 1e-15);
    }
}

TEST(a_measurement_is_judged_by_its_estimate)
{
    sc_error err;
    assert_refused(sc_quantity_check_against(SC_STEP_TIME, "1.4ms", 1.1, &err), "as 1.4s");
    assert_refused(sc_quantity_check_against(SC_STEP_TIME, "1400", 1.1, &err), "as 1400ms");
    assert_refused(sc_quantity_check_against(SC_STEP_TIME, "1.4m", 1.1, &err), "as 1.4s");
    assert_ok(sc_quantity_check_against(SC_STEP_TIME, "1400", 900, &err));
    assert_ok(sc_quantity_check_against(SC_STEP_TIME, "11", 1.1, &err));
}

TEST(a_transfer_is_judged_by_its_size)
{
    sc_error err;
    assert_refused(sc_transfer_check(8, 25.3, &err), "as 25.3us");
    assert_refused(sc_transfer_check(1 << 30, 4324, &err), "us");
    assert_ok(sc_transfer_check(64000000, 300, &err));
    assert_ok(sc_transfer_check(1 << 30, 1e-12, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_in_another_unit_is_refused_with_that_unit),
        cmocka_unit_test(real_values_and_what_ifs_are_taken_as_given),
        cmocka_unit_test(a_measurement_is_judged_by_its_estimate),
        cmocka_unit_test(a_transfer_is_judged_by_its_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
