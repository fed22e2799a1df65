/* Cuts of pipelines with one chunk that are too long for brute force. */
#include "base/alloc.h"
#include "io/source.h"
#include "plan/balance.h"
#include "plan/cut.h"
#include "plan/planner.h"
#include "tests/testing.h"

#include <math.h>

enum { MOST_CUTPOINTS = 82 };

typedef struct {
    sc_planner planner;
    sc_sim *sim;
    sc_layout layout;
} job;

static int between(uint64_t *seed, int low, int high)
{
    return low + (int)sc_random_below(seed, high - low + 1);
}

/* Its stages span nodes, between which the sends are slow. */
static void open_job(job *j, uint64_t *seed)
{
    static const char *const models[] = {"qwen3-8b", "gpt2-xl", "llama-3-70b", "glm-4.5-air",
                                         "nemotron-3-nano-30b-a3b"};
    static const sc_schedule_kind schedules[] = {SC_1F1B, SC_GPIPE, SC_ZERO_BUBBLE, SC_ZB_2P};
    sc_source_names source = {.name = models[between(seed, 0, SC_COUNT(models) - 1)],
                              .hardware = "b200"};
    sc_error err;
    *j = (job){.layout = {.mesh = {1, 1, between(seed, 10, 24), 1, 1, 0, 0}, .chunks = 1}};
    j->layout.microbatch = between(seed, 1, 4);
    j->layout.microbatches = between(seed, 4, 32);
    j->layout.schedule = schedules[between(seed, 0, SC_COUNT(schedules) - 1)];
    assert_ok(sc_given_set(&source.given, "seq-len", "1024", &err));
    assert_ok(sc_source_load(&source, &j->planner.request, &j->planner.notes, &err));
    sc_plan_options *options = &j->planner.request.options;
    *options = SC_NO_OPTIONS;
    options->global_batch = j->layout.microbatch * j->layout.microbatches;
    options->memory_bytes = INT64_C(1) << 50;
    options->bytes_per_s[SC_TIER_NODE] = 1e9 * between(seed, 40, 300);
    options->bytes_per_s[SC_TIER_NETWORK] = 1e9 * between(seed, 1, 8);
    assert_ok(sc_planner_open(&j->planner, &err));
    j->sim = sc_sim_create(&j->planner.problem);
    sc_sim_set_layout(j->sim, &j->layout);
}

static void close_job(job *j)
{
    sc_sim_free(j->sim);
    sc_planner_close(&j->planner);
}

/* The lowest that the highest bound of a stage can be, by dynamic programming. */
static double least_highest_s(const job *j)
{
    const int n = sc_sim_cutpoints(j->sim);
    double up_to_s[MOST_CUTPOINTS + 1] = {0}; /* for the stages so far, if they end there */
    for (int stage = 0; stage < j->layout.mesh.pp; stage++)
        for (int end = n; end > stage; end--) {
            up_to_s[end] = INFINITY;
            for (int first = stage; first < (stage ? end : 1); first++)
                up_to_s[end] =
                    fmin(up_to_s[end], fmax(up_to_s[first],
                                            sc_sim_stage_lower_bound_s(j->sim, stage, first, end)));
        }
    return up_to_s[n];
}

TEST(the_balancer_finds_a_cut_under_every_cap_that_has_one)
{
    uint64_t seed = 1;
    for (int i = 0; i < 200; i++) {
        job j;
        open_job(&j, &seed);
        int cut[MOST_CUTPOINTS + 1];
        const double least_s = least_highest_s(&j);
        sc_stage_score *const score = sc_sim_stage_lower_bound_s;
        assert_near(sc_balance_stages(j.sim, score, false, INFINITY, cut), least_s, 1e-9);
        for (int step = 0; step < 20; step++)
            assert_that(
                sc_balance_within(j.sim, score, false, least_s * (SC_TIE + step / 200.0), cut),
                "job %d has no cut at step %d", i, step);
        close_job(&j);
    }
}

/* Of the cuts in which one stage has given a cutpoint to another. */
static double fastest_neighbour_s(const job *j, const int *cut)
{
    const int pp = j->layout.mesh.pp;
    double fastest_s = INFINITY;
    for (int from = 0; from < pp; from++)
        for (int to = 0; to < pp && cut[from + 1] - cut[from] > 1; to++) {
            int other[MOST_CUTPOINTS + 1];
            for (int bound = 0; bound <= pp; bound++)
                other[bound] = cut[bound] - (bound > from) + (bound > to);
            fastest_s = fmin(fastest_s, sc_sim_step_s(j->sim, other));
        }
    return fastest_s;
}

TEST(no_single_move_betters_a_long_cut)
{
    uint64_t seed = 2;
    for (int i = 0; i < 30; i++) {
        job j;
        open_job(&j, &seed);
        int cut[MOST_CUTPOINTS + 1];
        const sc_cut_request request = {.sim = j.sim, .to_beat_s = INFINITY};
        const double step_s = sc_cut_fastest(&request, &j.layout, cut).step_s,
                     other_s = fastest_neighbour_s(&j, cut);
        assert_that(step_s <= other_s * 1.001, "job %d: %g s, but %g s", i, step_s, other_s);
        close_job(&j);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_balancer_finds_a_cut_under_every_cap_that_has_one),
        cmocka_unit_test(no_single_move_betters_a_long_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
