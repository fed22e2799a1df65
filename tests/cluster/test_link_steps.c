#include "mpi/link_steps.h"
#include "tests/cluster/generated.h"
#include "tests/testing.h"

/* Of the sends and collectives of two nodes of four. Frees the profile. */
static int n_missing(sc_profile *profile)
{
    const sc_transport_api nccl = {.name = "nccl",
                                   .operations = 1U << SC_SEND | 1U << SC_ALL_GATHER};
    sc_engine engine = {.backend = &(sc_backend){.transports = &nccl, .n_transports = 1}};
    sc_ledger ledger = {.profile = profile, .run = profile->runs[0]};
    sc_profiling_job job = {.engine = &engine,
                            .ledger = &ledger,
                            .seating = sc_seating_create((int[]){0, 0, 0, 0, 1, 1, 1, 1}, 8)};
    int count;
    sc_link_step *steps = sc_link_steps_missing(&job, &count);
    for (int i = 0; i < count; i++)
        assert_true(steps[i].kind == SC_STEP_PAIRS && steps[i].in_node);
    free(steps);
    sc_seating_free(&job.seating);
    sc_profile_free(profile);
    return count;
}

TEST(sends_inside_a_node_that_had_the_jobs_communicator_are_measured_again)
{
    const generated_cluster cluster = {.ranks = 8, .per_node = 4};
    assert_int_equal(n_missing(generate_profile(cluster)), 0);

    sc_profile *capped = generate_profile(cluster);
    for (int64_t i = 0; i < capped->n_transfers; i++)
        if (capped->transfers[i].operation == SC_SEND)
            capped->transfers[i].group = -1;
    assert_int_equal(n_missing(capped), 3); /* the rounds of all pairs among four */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sends_inside_a_node_that_had_the_jobs_communicator_are_measured_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
