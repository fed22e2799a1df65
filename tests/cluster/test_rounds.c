#include "base/alloc.h"
#include "base/hash.h"
#include "cluster/rounds.h"
#include "tests/testing.h"

static sc_seating seat(int n_nodes, int per_node)
{
    int *node_of = sc_alloc(n_nodes * per_node, sizeof *node_of);
    for (int rank = 0; rank < n_nodes * per_node; rank++)
        node_of[rank] = rank / per_node;
    const sc_seating seating = sc_seating_create(node_of, n_nodes * per_node);
    free(node_of);
    return seating;
}

/* Up to 16 nodes of unequal size, with their ranks mixed. */
static sc_seating seat_at_random(uint64_t *random)
{
    int node_of[64];
    const int n_nodes = 1 + (int)sc_random_below(random, 16);
    const int n_ranks = n_nodes + (int)sc_random_below(random, SC_COUNT(node_of) - n_nodes);
    for (int rank = 0; rank < n_ranks; rank++)
        node_of[rank] = rank < n_nodes ? rank : (int)sc_random_below(random, n_nodes);
    return sc_seating_create(node_of, n_ranks);
}

TEST(each_pair_in_a_node_and_of_one_turn_meets_exactly_once)
{
    uint64_t random = 1;
    for (int trial = 0; trial < 200; trial++) {
        sc_seating s = seat_at_random(&random);
        int meetings[64][64] = {{0}};
        for (int round = 0; round < sc_rounds_count(&s); round++)
            for (int rank = 0; rank < s.n_ranks; rank++) {
                const int peer = sc_rounds_partner(&s, round, rank);
                if (peer < 0)
                    continue;
                assert_int_equal(sc_rounds_partner(&s, round, peer), rank);
                meetings[rank][peer]++;
            }
        for (int a = 0; a < s.n_ranks; a++)
            for (int b = 0; b < s.n_ranks; b++)
                assert_int_equal(meetings[a][b], a != b && (s.node_of[a] == s.node_of[b] ||
                                                            s.turn_of[a] == s.turn_of[b]));
        sc_seating_free(&s);
    }
}

TEST(rounds_grow_with_the_logarithm_of_the_nodes)
{
    const int nodes[] = {16, 17, 32, 33, 1000, 2048}, between[] = {15, 5, 5, 6, 10, 11};
    for (int i = 0; i < SC_COUNT(nodes); i++) {
        sc_seating s = seat(nodes[i], 8);
        assert_int_equal(sc_rounds_count(&s), 7 + between[i]);
        sc_seating_free(&s);
    }
}

/* With fewer, a bad host could not be told from a bad link. */
TEST(every_node_of_a_large_job_meets_several_others_once_each)
{
    for (int n_nodes = 17; n_nodes < 300; n_nodes++) {
        sc_seating s = seat(n_nodes, 1);
        for (int rank = 0; rank < n_nodes; rank++) {
            bool met[300] = {false};
            int count = 0;
            for (int round = 0; round < sc_rounds_count(&s); round++) {
                const int peer = sc_rounds_partner(&s, round, rank);
                if (peer < 0)
                    continue;
                assert_int_equal(sc_rounds_partner(&s, round, peer), rank);
                assert_false(met[peer]);
                met[peer] = true;
                count++;
            }
            assert_true(count >= 4);
        }
        sc_seating_free(&s);
    }
}

static void check_groups(const sc_seating *s, sc_group shape)
{
    int ours[64], theirs[64], n_seated = 0;
    for (int rank = 0; rank < s->n_ranks; rank++) {
        if (!sc_rounds_members(s, shape, rank, ours))
            continue;
        uint64_t ranks = 0, nodes = 0;
        for (int i = 0; i < shape.ranks; i++) {
            assert_true(sc_rounds_members(s, shape, ours[i], theirs));
            assert_memory_equal(ours, theirs, (size_t)shape.ranks * sizeof(int));
            ranks |= UINT64_C(1) << ours[i];
            nodes |= UINT64_C(1) << s->node_of[ours[i]];
        }
        assert_true(ranks >> rank & 1);
        assert_int_equal(__builtin_popcountll(ranks), shape.ranks);
        assert_int_equal(__builtin_popcountll(nodes), shape.nodes);
        n_seated++;
    }
    assert_true(n_seated >= shape.ranks);
}

TEST(members_agree_on_their_group_and_it_has_its_shape)
{
    uint64_t random = 2;
    for (int trial = 0; trial < 200; trial++) {
        sc_seating s = seat_at_random(&random);
        int n_shapes;
        sc_group *shapes = sc_rounds_shapes(&s, &n_shapes);
        for (int i = 0; i < n_shapes; i++)
            check_groups(&s, shapes[i]);
        free(shapes);
        sc_seating_free(&s);
    }
}

TEST(collectives_span_two_four_and_eight_nodes_and_all_of_them)
{
    const int expected[][6] = {{2, 3}, {2, 4}, {2, 4, 6}, {2, 4, 8}, {2, 4, 8, 32, 100}};
    const int n_nodes[] = {3, 4, 6, 8, 100};
    for (int i = 0; i < SC_COUNT(n_nodes); i++) {
        sc_seating s = seat(n_nodes[i], 1);
        int n_shapes;
        sc_group *shapes = sc_rounds_shapes(&s, &n_shapes);
        for (int shape = 0; shape < SC_COUNT(expected[i]); shape++)
            assert_int_equal(shape < n_shapes ? shapes[shape].nodes : 0, expected[i][shape]);
        free(shapes);
        sc_seating_free(&s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pair_in_a_node_and_of_one_turn_meets_exactly_once),
        cmocka_unit_test(rounds_grow_with_the_logarithm_of_the_nodes),
        cmocka_unit_test(every_node_of_a_large_job_meets_several_others_once_each),
        cmocka_unit_test(members_agree_on_their_group_and_it_has_its_shape),
        cmocka_unit_test(collectives_span_two_four_and_eight_nodes_and_all_of_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
