/* The frontier against a replay of its own, and against brute force. */
#include "base/alloc.h"
#include "base/hash.h"
#include "energy/frontier.h"
#include "tests/testing.h"

enum { MOST_STAGES = 8, MOST_MICROBATCHES = 8, TOP_MHZ = 1400, STEP_MHZ = 100 };

/* Time and power follow the clock, with enough noise that the top clock is not always fastest. */
static sc_energy_table *random_table(uint64_t *seed, sc_pipeline shape, int n_clocks, double noise)
{
    sc_energy_table *table = sc_energy_table_create(shape.ranks * shape.chunks);
    table->idle_w = 120 * sc_random_unit(seed);
    table->update_j = 5;
    table->pipelines = 2;
    for (int stage = 0; stage < table->n_stages; stage++) {
        table->tail_s[stage] = 0.1 * sc_random_unit(seed);
        for (sc_action action = 0; action < SC_N_ACTIONS; action++) {
            const double top_s = 0.05 + 0.1 * sc_random_unit(seed);
            sc_energy_table_at(table, stage, action)->lag_s = 0.02 * sc_random_unit(seed);
            for (int k = 0; k < n_clocks; k++) {
                const int mhz = TOP_MHZ - k * 8 * STEP_MHZ / n_clocks;
                const double x = (double)mhz / TOP_MHZ,
                             time_s = top_s / x * (1 + noise * sc_random_unit(seed));
                const double power_w = (100 + 300 * x * x * x) * (1 + noise * sc_random_unit(seed));
                sc_energy_table_add(table, stage, action,
                                    (sc_operating_point){mhz, time_s, time_s * power_w});
            }
        }
    }
    return table;
}

/* Runs whichever instruction has its input, until none is left. `mhz` is in the schedule's order.
 */
static sc_step_cost replay(const sc_energy_table *table, const sc_schedule *schedule,
                           const int *mhz)
{
    const int ranks = schedule->shape.ranks;
    double arrives_s[2][MOST_STAGES][MOST_MICROBATCHES] = {0}, free_s[MOST_STAGES] = {0};
    double busy_s = 0, work_j = table->update_j, step_s = 0;
    int done[MOST_STAGES] = {0};
    for (int left = schedule->first[ranks], r = 0; left > 0; r = (r + 1) % ranks) {
        const int at = schedule->first[r] + done[r];
        if (at == schedule->first[r + 1])
            continue;
        const sc_instruction in = schedule->instructions[at];
        const int from = in.action == SC_DO_FORWARD ? in.stage - 1 : in.stage + 1;
        const bool passes = in.action <= SC_DO_BACKWARD;
        if (passes && from >= 0 && from < table->n_stages) {
            if (arrives_s[in.action][from][in.microbatch] == 0)
                continue;
            free_s[r] = fmax(free_s[r], arrives_s[in.action][from][in.microbatch]);
        }
        const sc_instruction_costs *costs = sc_energy_table_at(table, in.stage, in.action);
        const sc_operating_point *point = costs->points;
        while (point->mhz != mhz[at])
            assert_that(++point < costs->points + costs->count, "the table has no %d MHz", mhz[at]);
        free_s[r] += point->time_s;
        busy_s += point->time_s;
        work_j += point->energy_j;
        if (passes)
            arrives_s[in.action][in.stage][in.microbatch] = free_s[r] + costs->lag_s;
        step_s = fmax(step_s, free_s[r] + table->tail_s[r]);
        done[r]++;
        left--;
    }
    return (sc_step_cost){step_s,
                          table->pipelines * (work_j + table->idle_w * (ranks * step_s - busy_s))};
}

static sc_step_cost replay_point(const sc_energy_table *table, const sc_schedule *schedule,
                                 const sc_frontier *frontier, int point)
{
    sc_clock_lists clocks = sc_frontier_clocks(frontier, point);
    int *mhz = sc_alloc(schedule->first[clocks.count], sizeof *mhz);
    assert_int_equal(clocks.count, schedule->shape.ranks);
    for (int r = 0, at = 0; r < clocks.count; r++) {
        assert_int_equal(clocks.lists[r].count, schedule->first[r + 1] - schedule->first[r]);
        for (int i = 0; i < clocks.lists[r].count; i++, at++) {
            assert_int_equal(clocks.lists[r].items[i].action, schedule->instructions[at].action);
            mhz[at] = clocks.lists[r].items[i].mhz;
        }
    }
    const sc_step_cost outcome = replay(table, schedule, mhz);
    sc_clock_lists_free(&clocks);
    free(mhz);
    return outcome;
}

TEST(every_point_of_every_schedule_is_a_replay_and_the_choice_is_near_the_bound)
{
    uint64_t seed = 1;
    sc_error err;
    for (int i = 0; i <= SC_VARUNA; i++) {
        const sc_schedule_kind kind = i;
        const sc_pipeline shape = {kind, 4, kind == SC_INTERLEAVED ? 2 : 1, 4};
        const double slowdown = i % 2 ? 0.04 : 0;
        sc_energy_table *table = random_table(&seed, shape, 24, 0.03);
        sc_schedule *schedule = sc_schedule_create(shape);
        sc_frontier f;
        assert_ok(sc_frontier_find(table, shape, slowdown, &f, &err));
        assert_true(f.n_points > 20);
        for (int k = 0; k < f.n_points; k++) {
            const sc_step_cost own = f.points[k].outcome,
                               replayed = replay_point(table, schedule, &f, k);
            assert_near(own.time_s, replayed.time_s, 1e-9);
            assert_near(own.energy_j, replayed.energy_j, 1e-9);
            assert_true(k == 0 || (own.time_s > f.points[k - 1].outcome.time_s &&
                                   own.energy_j < f.points[k - 1].outcome.energy_j));
            assert_int_equal(own.time_s <= f.baseline.time_s * (1 + slowdown), k <= f.chosen);
        }
        assert_true(f.points[f.chosen].outcome.energy_j >= f.bound_j);
        assert_near(f.points[f.chosen].outcome.energy_j, f.bound_j, 0.01);
        sc_frontier_free(&f);
        sc_schedule_free(schedule);
        sc_energy_table_free(table);
    }
}

/* Counts through all clocks of all instructions. The first choice is the baseline. */
static double brute_force_j(const sc_energy_table *table, sc_pipeline shape, double slowdown,
                            sc_step_cost *baseline)
{
    sc_schedule *schedule = sc_schedule_create(shape);
    const int n = schedule->first[shape.ranks], n_clocks = table->costs[0].count;
    double least_j = INFINITY;
    for (int choice = 0; choice < pow(n_clocks, n); choice++) {
        int mhz[16] = {0};
        for (int i = 0, rest = choice; i < n; i++, rest /= n_clocks)
            mhz[i] = table->costs[0].points[rest % n_clocks].mhz;
        const sc_step_cost outcome = replay(table, schedule, mhz);
        if (choice == 0)
            *baseline = outcome;
        if (outcome.time_s <= baseline->time_s * (1 + slowdown + 1e-12))
            least_j = fmin(least_j, outcome.energy_j);
    }
    sc_schedule_free(schedule);
    return least_j;
}

TEST(tiny_cases_come_close_to_brute_force_which_never_beats_the_bound)
{
    static const struct {
        sc_pipeline shape;
        int n_clocks;
    } cases[] = {{{SC_1F1B, 2, 1, 2}, 3}, {{SC_GPIPE, 2, 1, 2}, 3},       {{SC_1F1B, 3, 1, 2}, 2},
                 {{SC_1F1B, 2, 1, 1}, 8}, {{SC_ZERO_BUBBLE, 2, 1, 2}, 2}, {{SC_VARUNA, 2, 1, 2}, 2},
                 {{SC_1F1B, 1, 1, 3}, 4}};
    enum { TRIALS = 42 };
    uint64_t seed = 2;
    int exact = 0;
    sc_error err;
    for (int i = 0; i < TRIALS; i++) {
        const sc_pipeline shape = cases[i % SC_COUNT(cases)].shape;
        const double slowdown = i % 3 ? 0.4 * sc_random_unit(&seed) : 0;
        sc_energy_table *table =
            random_table(&seed, shape, cases[i % SC_COUNT(cases)].n_clocks, 0.2);
        sc_step_cost baseline = {0};
        sc_frontier f;
        const double least_j = brute_force_j(table, shape, slowdown, &baseline);
        assert_ok(sc_frontier_find(table, shape, slowdown, &f, &err));
        const double chosen_j = f.points[f.chosen].outcome.energy_j;
        assert_near(f.baseline.time_s, baseline.time_s, 1e-9);
        assert_near(f.baseline.energy_j, baseline.energy_j, 1e-9);
        assert_true(f.bound_j <= least_j * (1 + 1e-9) && least_j <= chosen_j * (1 + 1e-9));
        assert_near(chosen_j, least_j, 0.01);
        exact += chosen_j <= least_j * (1 + 1e-9);
        sc_frontier_free(&f);
        sc_energy_table_free(table);
    }
    assert_that(exact >= TRIALS * 9 / 10, "only %d are exact", exact);
}

/* One device does 1 s for 10 J or 2 s for 6 J, four times. Each spare second saves 4 J. */
TEST(the_bound_of_one_stage_is_the_line_between_its_clocks)
{
    sc_energy_table *table = sc_energy_table_create(1);
    sc_frontier f;
    sc_error err;
    table->idle_w = 3;
    for (sc_action action = SC_DO_FORWARD; action <= SC_DO_BACKWARD; action++) {
        sc_energy_table_add(table, 0, action, (sc_operating_point){1000, 1, 10});
        sc_energy_table_add(table, 0, action, (sc_operating_point){500, 2, 6});
    }
    assert_ok(sc_frontier_find(table, (sc_pipeline){SC_1F1B, 1, 1, 2}, 1.5 / 4, &f, &err));
    assert_near(f.bound_j, 40 - 1.5 * 4, 1e-3);
    assert_int_equal(f.n_points, 5);
    assert_int_equal(f.chosen, 1);
    for (int i = 0; i < 5; i++)
        assert_near(f.points[i].outcome.energy_j, 40 - 4 * i, 1e-12);
    sc_frontier_free(&f);
    sc_energy_table_free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            every_point_of_every_schedule_is_a_replay_and_the_choice_is_near_the_bound),
        cmocka_unit_test(tiny_cases_come_close_to_brute_force_which_never_beats_the_bound),
        cmocka_unit_test(the_bound_of_one_stage_is_the_line_between_its_clocks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
