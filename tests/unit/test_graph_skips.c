/* The verdicts on tensors that skip a stage, against a run of every message. The run follows
 * PipeDream's runtime/runtime.py and runtime/communication.py, and uses none of our conditions. */
#include "base/alloc.h"
#include "base/hash.h"
#include "pipedream/graph_skips.h"
#include "tests/testing.h"

enum { MAX_STAGES = 5, MAX_REPLICAS = 3, MAX_NODES = 7, MAX_TENSORS = 32, MINIBATCHES = 72 };

/* One tensor between two ranks. A helper thread at each end moves a fixed quota of messages. */
typedef struct {
    int minibatches[MINIBATCHES];
    int sent, received, gradients_sent, gradients_received;
} channel;

typedef struct {
    int from, to;     /* stages; the runtime sends to the last that takes it */
    unsigned readers; /* a bit for each stage that waits for it */
    channel channels[MAX_REPLICAS][MAX_REPLICAS]; /* by sender and receiver */
} tensor;

typedef struct {
    int n_stages, replicas[MAX_STAGES], warmups[MAX_STAGES];
    tensor tensors[MAX_TENSORS];
    int n_tensors;
    int forwards[MAX_STAGES][MAX_REPLICAS], backwards[MAX_STAGES]; /* the second: in lockstep */
    bool mixed;
} run;

static int sender_quota(const run *r, const tensor *t)
{
    return MINIBATCHES / r->replicas[t->from] / r->replicas[t->from + 1];
}

static int receiver_quota(const run *r, const tensor *t)
{
    return MINIBATCHES / r->replicas[t->to] / r->replicas[t->to - 1];
}

/* The queue that a rank reads in a pass. It knows only the stage before its own. */
static int queue_of(const run *r, int stage, int rank, int pass)
{
    const int senders = r->replicas[stage - 1], receivers = r->replicas[stage];
    const int rows = senders < receivers ? senders : receivers;
    int left = pass % senders;
    for (int row = rank < rows ? rank : rows - 1;; row = (row + rows - 1) % rows)
        for (int sender = row; sender < senders; sender += receivers)
            if (left-- == 0)
                return sender;
}

static bool try_forward(run *r, int s, int rank)
{
    const int k = r->forwards[s][rank];
    if (k == MINIBATCHES / r->replicas[s] || k > r->backwards[s] + r->warmups[s])
        return false;
    const int queue = s > 0 ? queue_of(r, s, rank, k) : 0;
    for (const tensor *t = r->tensors; t < r->tensors + r->n_tensors; t++) {
        const channel *c = &t->channels[queue][rank];
        if (t->readers >> s & 1 &&
            (t->to != s || c->received == c->sent || c->received == sender_quota(r, t) ||
             c->received == receiver_quota(r, t)))
            return false;
    }
    int minibatch = s == 0 ? k * r->replicas[0] + rank : -1;
    for (tensor *t = r->tensors; t < r->tensors + r->n_tensors; t++)
        if (t->to == s) {
            channel *c = &t->channels[queue][rank];
            r->mixed |= minibatch >= 0 && minibatch != c->minibatches[c->received];
            minibatch = c->minibatches[c->received++];
        }
    for (tensor *t = r->tensors; t < r->tensors + r->n_tensors; t++)
        if (t->from == s) {
            channel *c = &t->channels[rank][(k + rank) % r->replicas[t->to]];
            c->minibatches[c->sent++] = minibatch;
        }
    r->forwards[s][rank]++;
    return true;
}

static bool try_backward(run *r, int s)
{
    const int k = r->backwards[s], all = MINIBATCHES / r->replicas[s];
    for (int rank = 0; rank < r->replicas[s]; rank++) {
        if (k == all || (r->forwards[s][rank] < all && r->forwards[s][rank] <= k + r->warmups[s]))
            return false;
        for (const tensor *t = r->tensors; t < r->tensors + r->n_tensors; t++) {
            const channel *c = &t->channels[rank][(k + rank) % r->replicas[t->to]];
            if (t->from == s && c->gradients_received == c->gradients_sent)
                return false;
        }
    }
    for (int rank = 0; rank < r->replicas[s]; rank++)
        for (tensor *t = r->tensors; t < r->tensors + r->n_tensors; t++)
            if (t->from == s)
                t->channels[rank][(k + rank) % r->replicas[t->to]].gradients_received++;
            else if (t->to == s)
                t->channels[queue_of(r, s, rank, k)][rank].gradients_sent++;
    r->backwards[s]++;
    return true;
}

static void add_tensors(run *r, const sc_graph *graph)
{
    for (int i = 0; i < graph->n_nodes; i++) {
        tensor t = {.from = graph->nodes[i].stage};
        for (const sc_graph_node *user = graph->nodes; user < graph->nodes + graph->n_nodes; user++)
            if (user->stage != t.from && sc_ints_has(&user->from, i)) {
                t.readers |= 1U << user->stage;
                t.to = user->stage > t.to ? user->stage : t.to;
            }
        assert_true(r->n_tensors < MAX_TENSORS);
        if (t.readers)
            r->tensors[r->n_tensors++] = t;
    }
}

/* An epoch ends when every helper thread has met its quota. */
static bool has_ended(const run *r)
{
    bool ended = true;
    for (int s = 0; s < r->n_stages; s++)
        ended &= r->backwards[s] * r->replicas[s] == MINIBATCHES;
    for (const tensor *t = r->tensors; t < r->tensors + r->n_tensors; t++)
        for (int i = 0; i < r->replicas[t->from]; i++)
            for (int j = 0; j < r->replicas[t->to]; j++)
                ended &= t->channels[i][j].received == sender_quota(r, t) &&
                         t->channels[i][j].received == receiver_quota(r, t);
    return ended;
}

static sc_run_outcome simulate(const run *layout, const sc_graph *graph)
{
    run *r = sc_copy(layout, 1, sizeof *r);
    add_tensors(r, graph);
    for (bool moved = true; moved;) {
        moved = false;
        for (int s = 0; s < r->n_stages; s++) {
            for (int rank = 0; rank < r->replicas[s]; rank++)
                moved |= try_forward(r, s, rank);
            moved |= try_backward(r, s);
        }
    }
    const sc_run_outcome outcome = !has_ended(r) ? SC_RUN_HANGS
                                   : r->mixed    ? SC_RUN_MIXES
                                                 : SC_RUN_COMPLETES;
    free(r);
    return outcome;
}

/* A chain through all stages, and a few edges more. */
static sc_graph random_graph(uint64_t *seed, int n_stages, int *stage_of)
{
    const int count = n_stages + (int)sc_random_below(seed, MAX_NODES - n_stages + 1);
    const sc_graph graph = {sc_alloc(count, sizeof(sc_graph_node)), count};
    for (int i = 0; i < count; i++) {
        sc_graph_node *node = &graph.nodes[i];
        stage_of[i] = i * n_stages / count;
        *node = (sc_graph_node){
            .id = sc_format("node%d", i), .text = sc_strdup(""), .stage = stage_of[i]};
        for (int from = 0; from < i; from++)
            if (from == i - 1 || sc_random_below(seed, 6) == 0)
                SC_APPEND(node->from.values, node->from.count, from);
    }
    return graph;
}

TEST(every_verdict_is_that_of_a_run_and_with_relays_every_run_completes)
{
    static run layout;
    uint64_t seed = 1;
    int seen[3] = {0}, harmless_skips = 0;
    sc_error err;
    for (int i = 0; i < 3000; i++) {
        const int n = layout.n_stages = 3 + (int)sc_random_below(&seed, MAX_STAGES - 2);
        int stage_of[MAX_NODES];
        sc_graph graph = random_graph(&seed, n, stage_of), relayed;
        for (int s = 0; s < n; s++) { /* Often alternating, as the quotas then agree. */
            layout.replicas[s] = s >= 2 && i % 2 ? layout.replicas[s - 2]
                                                 : 1 + (int)sc_random_below(&seed, MAX_REPLICAS);
            layout.warmups[s] = (int)sc_random_below(&seed, 3);
        }
        if (i % 5)
            sc_warmup_repair(layout.replicas, n, layout.warmups);
        if (sc_minibatch_minimum(layout.replicas, layout.warmups, n) <= MINIBATCHES) {
            const sc_run_outcome chain = sc_warmup_judge(layout.replicas, layout.warmups, n, NULL);
            const sc_run_outcome skips =
                sc_graph_judge_skips(&graph, stage_of, layout.replicas, NULL);
            const sc_run_outcome outcome = simulate(&layout, &graph);
            assert_int_equal(outcome, chain > skips ? chain : skips);
            assert_ok(sc_graph_add_relays(&graph, stage_of, &relayed, &err));
            assert_int_equal(simulate(&layout, &relayed), chain);
            seen[outcome] += chain == SC_RUN_COMPLETES;
            harmless_skips += outcome == SC_RUN_COMPLETES && relayed.n_nodes > graph.n_nodes;
            sc_graph_free(&relayed);
        }
        sc_graph_free(&graph);
    }
    assert_that(seen[SC_RUN_MIXES] > 20 && seen[SC_RUN_HANGS] > 20 && harmless_skips > 20,
                "%d mix, %d hang and %d skip without harm", seen[SC_RUN_MIXES], seen[SC_RUN_HANGS],
                harmless_skips);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_verdict_is_that_of_a_run_and_with_relays_every_run_completes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
