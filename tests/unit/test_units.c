#include "base/arith.h"
#include "base/stats.h"
#include "base/units.h"
#include "tests/testing.h"

TEST(decimal_and_binary_sizes_differ)
{
    sc_error err;
    int64_t bytes;
    assert_ok(sc_parse_bytes("80GB", &bytes, &err));
    assert_int_equal(bytes, 80000000000);
    assert_ok(sc_parse_bytes("80GiB", &bytes, &err));
    assert_int_equal(bytes, 85899345920);
    assert_string_equal(sc_label_bytes(80000000000).text, "74.5 GiB");
    assert_string_equal(sc_label_rate(0x1p30 / 0.010).text, "107 GB/s");
}

TEST(bits_are_not_bytes)
{
    sc_error err;
    double value;
    assert_ok(sc_parse_rate("400Gb/s", &value, &err));
    assert_near(value, 50e9, 0);
    assert_ok(sc_parse_rate("50GB/s", &value, &err));
    assert_near(value, 50e9, 0);
    assert_ok(sc_parse_duration("10m", &value, &err));
    assert_near(value, 600, 0);
    assert_ok(sc_parse_duration("5us", &value, &err));
    assert_near(value, 5e-6, 1e-15);
    assert_string_equal(sc_label_seconds(172).text, "172 s");
    assert_string_equal(sc_label_seconds(49 * 60).text, "49.0 min");
    assert_string_equal(sc_label_seconds(116 * 86400).text, "116 days");
}

TEST(nonsense_is_refused)
{
    const char *const sizes[] = {"", "GB", "80G", "80gb", "0x10", "inf", "nan", "1e999", "8 0"};
    sc_error err;
    int64_t value;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        assert_refused(sc_parse_bytes(sizes[i], &value, &err), "such as 80GB");
    assert_refused(sc_parse_bytes("-1GB", &value, &err), "negative");
    assert_refused(sc_parse_bytes("1e30", &value, &err), "too large");
    assert_refused(sc_parse_int("1.5", 1, 9, &value, &err), "whole number from 1 to 9");
    assert_refused(sc_parse_int("1e19", 0, INT64_MAX, &value, &err), "whole number");
}

TEST(lists_take_ranges)
{
    sc_error err;
    sc_ints list;
    assert_ok(sc_parse_ints("7,0,3-5,4", 0, 9, &list, &err));
    sc_ints_sort_unique(&list);
    assert_int_equal(list.count, 5);
    assert_memory_equal(list.values, ((int[]){0, 3, 4, 5, 7}), 5 * sizeof(int));
    free(list.values);
    assert_refused(sc_parse_ints("1,,2", 0, 9, &list, &err), "empty");
    assert_refused(sc_parse_ints("5-3", 0, 9, &list, &err), "write 3-5");
    assert_refused(sc_parse_ints("1-1000000", 0, 1 << 20, &list, &err), "too long");
}

TEST(sizes_saturate_instead_of_wrapping)
{
    assert_int_equal(sc_mul(sc_mul(3, 8192), 128256), 3152019456);
    assert_int_equal(sc_add(sc_mul(INT64_C(1) << 40, INT64_C(1) << 40), 1), INT64_MAX);
}

TEST(one_outlier_moves_neither_median_nor_spread)
{
    const sc_stats stats = sc_stats_of((double[]){3, 1, 1000, 2, 4}, 5);
    assert_near(stats.median_s, 3, 0);
    assert_near(stats.min_s, 1, 0);
    assert_near(stats.spread_s, 1.4826, 1e-12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decimal_and_binary_sizes_differ),
        cmocka_unit_test(bits_are_not_bytes),
        cmocka_unit_test(nonsense_is_refused),
        cmocka_unit_test(lists_take_ranges),
        cmocka_unit_test(sizes_saturate_instead_of_wrapping),
        cmocka_unit_test(one_outlier_moves_neither_median_nor_spread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
