/* RAPL's counters, from a made-up powercap folder, and how ranks share them. */
#include "base/path.h"
#include "base/text.h"
#include "kernels/rapl.h"
#include "profile/power.h"
#include "tests/testing.h"

#include <ftw.h>
#include <stdio.h>

static void put(const char *folder, int zone, const char *name, const char *text)
{
    sc_error err;
    char *path = sc_format("%s/intel-rapl:%d/%s", folder, zone, name);
    assert_ok(sc_path_make_folders(path, &err));
    FILE *file = fopen(path, "w");
    assert_that(file, "cannot write %s", path);
    fprintf(file, "%s\n", text);
    fclose(file);
    free(path);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

TEST(packages_are_summed_across_a_wrap_and_other_zones_left_out)
{
    static const char *const names[] = {"package-0", "psys", "package-1"};
    char folder[] = "powercap-XXXXXX";
    sc_counter *counter;
    sc_error err;
    double energy_j;
    assert_non_null(mkdtemp(folder));
    setenv("STAGECUT_POWERCAP", folder, 1);
    assert_refused(sc_rapl_meter.open(NULL, NULL, &counter, &err), "has no RAPL counter");
    sc_rapl_meter.close(counter);

    for (int zone = 0; zone < 3; zone++) {
        put(folder, zone, "name", names[zone]);
        put(folder, zone, "max_energy_range_uj", "262000000000");
        put(folder, zone, "energy_uj", "261990000000");
    }
    assert_ok(sc_rapl_meter.open(NULL, NULL, &counter, &err));
    put(folder, 0, "energy_uj", "261993000000"); /* 3 J */
    put(folder, 1, "energy_uj", "261999000000");
    put(folder, 2, "energy_uj", "5000000"); /* 10 J to the end of the range, and 5 more */
    assert_ok(sc_rapl_meter.read(counter, &energy_j, &err));
    assert_near(energy_j, 18, 1e-12);
    sc_rapl_meter.close(counter);
    nftw(folder, remove_entry, 4, FTW_DEPTH);
}

/* The host draws 40 W at rest, and 55 W while one of its four ranks works. */
TEST(a_rank_is_charged_its_share_of_the_host_at_rest)
{
    sc_profile *profile = sc_profile_create();
    sc_profile_add_energy(profile, (sc_energy_row){.shared_by = 4, .time_s = 1, .energy_j = 40});
    sc_profile_add_energy(profile,
                          (sc_energy_row){.work = 7, .shared_by = 4, .time_s = 2, .energy_j = 110});
    assert_near(sc_profile_waiting_w(profile, 0), 10, 1e-12);
    assert_near(sc_profile_working_w(profile, sc_profile_energy(profile, 0, 7, SC_FORWARD, 0)), 25,
                1e-12);
    sc_profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packages_are_summed_across_a_wrap_and_other_zones_left_out),
        cmocka_unit_test(a_rank_is_charged_its_share_of_the_host_at_rest)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
