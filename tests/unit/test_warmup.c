/* The conditions for a hang, against a message-by-message run and the published cases. */
#include "base/hash.h"
#include "pipedream/warmup.h"
#include "tests/peer_results.h"

enum { MAX_STAGES = 8, MAX_REPLICAS = 8 };

typedef struct {
    int n_stages, minibatches;
    int replicas[MAX_STAGES], warmups[MAX_STAGES];
    int forwards[MAX_STAGES][MAX_REPLICAS], backwards[MAX_STAGES]; /* the second: in lockstep */
    /* Messages that wait after a stage: [stage][its rank][the next stage's rank]. */
    int activations[MAX_STAGES][MAX_REPLICAS][MAX_REPLICAS];
    int gradients[MAX_STAGES][MAX_REPLICAS][MAX_REPLICAS];
} pipeline;

static int sender_of(int senders, int receivers, int receiver, int message)
{
    const int groups = senders < receivers ? senders : receivers;
    int group = receiver < groups ? receiver : groups - 1, left = message % senders;
    for (;; group = (group + groups - 1) % groups)
        for (int sender = group; sender < senders; sender += receivers)
            if (left-- == 0)
                return sender;
}

static bool try_forward(pipeline *p, int s, int rank)
{
    const int *r = p->replicas, k = p->forwards[s][rank];
    if (k == p->minibatches / r[s] || k > p->backwards[s] + p->warmups[s])
        return false;
    if (s > 0) {
        int *waiting = &p->activations[s - 1][sender_of(r[s - 1], r[s], rank, k)][rank];
        if (*waiting == 0)
            return false;
        --*waiting;
    }
    if (s < p->n_stages - 1)
        p->activations[s][rank][(k + rank) % r[s + 1]]++;
    p->forwards[s][rank]++;
    return true;
}

static bool try_backward(pipeline *p, int s)
{
    const int *r = p->replicas, k = p->backwards[s], all = p->minibatches / r[s];
    const bool last = s == p->n_stages - 1;
    for (int rank = 0; rank < r[s]; rank++)
        if (k == all || (p->forwards[s][rank] < all && p->forwards[s][rank] <= k + p->warmups[s]) ||
            (!last && p->gradients[s][rank][(k + rank) % r[s + 1]] == 0))
            return false;
    for (int rank = 0; rank < r[s]; rank++) {
        if (!last)
            p->gradients[s][rank][(k + rank) % r[s + 1]]--;
        if (s > 0)
            p->gradients[s - 1][sender_of(r[s - 1], r[s], rank, k)][rank]++;
    }
    p->backwards[s]++;
    return true;
}

static bool completes(pipeline p)
{
    for (bool moved = true; moved;) {
        moved = false;
        for (int s = 0; s < p.n_stages; s++) {
            for (int rank = 0; rank < p.replicas[s]; rank++)
                moved |= try_forward(&p, s, rank);
            moved |= try_backward(&p, s);
        }
    }
    return p.backwards[0] * p.replicas[0] == p.minibatches;
}

TEST(the_least_safe_warm_ups_complete_and_one_pass_fewer_hangs)
{
    uint64_t seed = 1;
    int hung = 0;
    for (int i = 0; i < 300; i++) {
        pipeline p = {.n_stages = 2 + (int)sc_random_below(&seed, 3)};
        for (int s = 0; s < p.n_stages; s++)
            p.replicas[s] = 1 + (int)sc_random_below(&seed, 7);
        p.warmups[p.n_stages - 1] = (int)sc_random_below(&seed, 4);
        sc_warmup_repair(p.replicas, p.n_stages, p.warmups);
        p.minibatches = (int)sc_minibatch_minimum(p.replicas, p.warmups, p.n_stages);
        assert_true(completes(p));
        p.minibatches *= 3;
        assert_true(completes(p));
        for (int s = 0; s < p.n_stages - 1; s++) {
            pipeline hasty = p;
            if (hasty.warmups[s]-- == 0)
                continue;
            assert_false(completes(hasty));
            hung++;
        }
    }
    assert_true(hung > 300);
}

TEST(the_minibatches_suit_every_pair_of_adjacent_stages)
{
    assert_int_equal(sc_minibatch_multiple((int[]){5}, 1), 5);
    assert_int_equal(sc_minibatch_multiple((int[]){4, 2, 3, 3}, 4), 72); /* of 8, 6 and 9 */
    assert_int_equal(sc_minibatch_minimum((int[]){1, 3, 1}, (int[]){5, 1, 0}, 3), 6);
}

TEST(the_published_cases_agree)
{
    json_t *cases = peer_results("pipedream_runtime_safety", "cases");
    assert_int_equal(json_array_size(cases), 247);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *row = json_array_get(cases, i), *counts = json_array_get(row, 0);
        const int n = (int)json_array_size(counts);
        int replicas[MAX_STAGES], usual[MAX_STAGES], repaired[MAX_STAGES], least[MAX_STAGES] = {0};
        for (int s = n - 1, later = 0; s >= 0; later += replicas[s--]) {
            replicas[s] = int_at(counts, s);
            usual[s] = repaired[s] = sc_warmup_default(replicas[s], later);
        }
        sc_warmup_repair(replicas, n, repaired);
        sc_warmup_repair(replicas, n, least);
        assert_int_equal(memcmp(usual, repaired, n * sizeof(int)) == 0,
                         json_is_true(json_array_get(row, 1)));
        for (int s = 0; s < n; s++)
            assert_int_equal(least[s], int_at(json_array_get(row, 2), s));
    }
    json_decref(cases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_safe_warm_ups_complete_and_one_pass_fewer_hangs),
        cmocka_unit_test(the_minibatches_suit_every_pair_of_adjacent_stages),
        cmocka_unit_test(the_published_cases_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
