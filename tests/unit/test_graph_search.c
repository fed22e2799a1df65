/* Plans of graphs against brute force, and against those of PipeDream's optimizer. */
#include "base/alloc.h"
#include "base/limits.h"
#include "io/graph_file.h"
#include "io/text_file.h"
#include "pipedream/graph_plan.h"
#include "tests/peer_results.h"

#include <stdio.h>

enum { MAX_NODES = 5, MAX_STAGES = 16 };

/* The cost is written out again here, from the paper and the docs. */
typedef struct {
    const sc_graph *graph;
    const sc_graph_problem *problem;
    int *stage_of;
    int n_stages, replicas[MAX_STAGES];
    bool free_transfers;
} layout;

static double rate(const layout *l, int first_stage, int last_stage)
{
    int first = 0, last = -1;
    for (int s = 0; s <= last_stage; s++) {
        first += s < first_stage ? l->replicas[s] : 0;
        last += l->replicas[s];
    }
    const int per_node = l->problem->gpus_per_node;
    return l->problem->bytes_per_s[sc_tier_of(first / per_node != last / per_node)];
}

static double relayed_bytes(const layout *l, int stage)
{
    double bytes = 0;
    for (int i = 0; i < l->graph->n_nodes; i++) {
        bool taken_later = false;
        for (int user = i + 1; user < l->graph->n_nodes; user++)
            taken_later |= l->stage_of[user] > stage && sc_ints_has(&l->graph->nodes[user].from, i);
        if (l->stage_of[i] < stage && taken_later)
            bytes += l->graph->nodes[i].load.activation_bytes;
    }
    return bytes;
}

/* Some count of minibatches, within an epoch, is shared evenly by each boundary's pairs of ranks.
 */
static bool an_epoch_suffices(const layout *l)
{
    for (int count = l->replicas[0]; count <= sc_graph_most_minibatches(l->problem);
         count += l->replicas[0]) {
        int s = 1;
        while (s < l->n_stages && count % (l->replicas[s - 1] * l->replicas[s]) == 0)
            s++;
        if (s == l->n_stages)
            return true;
    }
    return false;
}

static double cost_s(const layout *l)
{
    double slowest_s = 0;
    for (int s = l->n_stages - 1, later = 0, warmup = 0; s >= 0; later += l->replicas[s--]) {
        const int r = l->replicas[s];
        double c = 0, w = 0, a = relayed_bytes(l, s);
        for (int i = 0; i < l->graph->n_nodes; i++)
            if (l->stage_of[i] == s) {
                c += l->graph->nodes[i].load.compute_s;
                w += l->graph->nodes[i].load.parameter_bytes;
                a += l->graph->nodes[i].load.activation_bytes;
            }
        if (later)
            warmup =
                (int)fmax(ceil((double)later / r), sc_warmup_needed(r, l->replicas[s + 1], warmup));
        if ((warmup + 1) * (a + w) + 2 * w > (double)l->problem->memory_bytes)
            return INFINITY;
        slowest_s = fmax(slowest_s, (c + 4 * (r - 1) * w / (r * rate(l, s, s))) / r);
        if (later && !l->free_transfers)
            slowest_s = fmax(slowest_s, 2 * sc_graph_crossing_bytes(l->graph, l->stage_of, s) /
                                            (fmin(r, l->replicas[s + 1]) * rate(l, s, s + 1)));
    }
    return slowest_s;
}

static double best_replicas_s(layout *l, int stage, int gpus)
{
    if (stage == l->n_stages)
        return an_epoch_suffices(l) ? cost_s(l) : INFINITY;
    double best_s = INFINITY;
    for (int r = 1; r <= gpus - (l->n_stages - 1 - stage); r++) {
        l->replicas[stage] = r;
        if (l->problem->replicas.count == 0 || sc_ints_has(&l->problem->replicas, r))
            best_s = fmin(best_s, best_replicas_s(l, stage + 1, gpus - r));
    }
    return best_s;
}

static double best_stages_s(layout *l, int node, unsigned used)
{
    if (node == l->graph->n_nodes)
        return used == (1U << l->n_stages) - 1 ? best_replicas_s(l, 0, l->problem->gpus) : INFINITY;
    const sc_ints *from = &l->graph->nodes[node].from;
    double best_s = INFINITY;
    int earliest = 0;
    for (int e = 0; e < from->count; e++)
        earliest = (int)fmax(earliest, l->stage_of[from->values[e]]);
    for (l->stage_of[node] = earliest; l->stage_of[node] < l->n_stages; l->stage_of[node]++)
        best_s = fmin(best_s, best_stages_s(l, node + 1, used | 1U << l->stage_of[node]));
    return best_s;
}

static int between(uint64_t *seed, int low, int high)
{
    return low + (int)sc_random_below(seed, high - low + 1);
}

static sc_graph random_graph(uint64_t *seed)
{
    sc_graph graph = {sc_alloc(MAX_NODES, sizeof(sc_graph_node)), between(seed, 2, MAX_NODES)};
    for (int i = 0; i < graph.n_nodes; i++) {
        sc_graph_node *node = &graph.nodes[i];
        node->load = (sc_graph_load){between(seed, 1, 40) * 1e-3,
                                     between(seed, 0, 1) * between(seed, 1, 40) * 1e6,
                                     between(seed, 1, 12) * 1e6};
        for (int from = 0; from < i; from++)
            if (between(seed, 0, 3) < (from == i - 1 ? 3 : 1))
                SC_APPEND(node->from.values, node->from.count, from);
    }
    return graph;
}

/* Gives the time of the search's plan, which is checked to be valid and priced rightly. */
static double searched_s(const sc_graph *graph, const sc_graph_problem *problem, int most_cuts)
{
    sc_graph_cuts cuts = sc_graph_cuts_of(graph, most_cuts, most_cuts);
    sc_graph_result result = sc_graph_search(graph, &cuts, problem);
    const sc_graph_plan *plan = &result.plan;
    const double step_s = plan->n_stages ? plan->step_s : INFINITY;
    if (plan->n_stages) {
        layout l = {graph, problem, plan->stage_of, .n_stages = plan->n_stages};
        sc_error err;
        for (int s = 0; s < plan->n_stages; s++)
            l.replicas[s] = plan->stages[s].replicas;
        assert_ok(sc_graph_check_stages(graph, plan->stage_of, &err));
        assert_true(plan->fits && plan->gpus <= problem->gpus && an_epoch_suffices(&l));
        assert_near(cost_s(&l), step_s, 1e-12);
        assert_near(result.lower_bound_s, cuts.complete ? step_s : 0, 1e-8);
    }
    sc_graph_plan_free(&result.plan);
    sc_graph_cuts_free(&cuts);
    return step_s;
}

TEST(small_graphs_equal_brute_force)
{
    uint64_t seed = 1;
    int fitted = 0;
    for (int i = 0; i < 3000; i++) {
        sc_graph graph = random_graph(&seed);
        const sc_graph_problem problem = {
            .gpus = between(&seed, 1, 10),
            .gpus_per_node = between(&seed, 1, 4),
            .bytes_per_s =
                {[SC_TIER_NODE] = (double[]){1e10, 1e9, 1e10, 2e8}[i % 4], [SC_TIER_NETWORK] = 1e9},
            .memory_bytes = i % 3 ? between(&seed, 40, 200) * INT64_C(1000000) : SC_NO_LIMIT,
            .state_per_weight = 2,
            .most_minibatches = i % 5 < 2 ? between(&seed, 2, 12) : 0,
            .replicas = {(int[]){1, 3}, i % 7 ? 0 : 2}};
        layout l = {&graph, &problem, (int[MAX_NODES]){0}, .n_stages = 1};
        double best_s = INFINITY;
        for (; l.n_stages <= graph.n_nodes; l.n_stages++)
            best_s = fmin(best_s, best_stages_s(&l, 0, 0));
        const double step_s = searched_s(&graph, &problem, 1 << MAX_NODES);
        assert_int_equal(isinf(step_s), isinf(best_s));
        if (!isinf(best_s))
            assert_near(step_s, best_s, 1e-8);
        fitted += !isinf(best_s);
        sc_graph_free(&graph);
    }
    assert_in_range(fitted, 2000, 2900);
}

TEST(a_sample_matches_most_cuts_that_lie_off_the_order)
{
    uint64_t seed = 2;
    int matched = 0, listed = 0, in_order = 0;
    for (int i = 0; i < 100; i++) {
        sc_graph graph = random_graph(&seed);
        sc_graph_cuts all = sc_graph_cuts_of(&graph, 1 << MAX_NODES, 0),
                      sample = sc_graph_cuts_of(&graph, 1, 1 << MAX_NODES);
        const double step_s = sc_graph_total(&graph).compute_s / 1000;
        for (const sc_graph_cut *cut = all.cuts; cut < all.cuts + all.count; cut++) {
            double least_bytes = INFINITY;
            for (const sc_graph_cut *own = sample.cuts; own < sample.cuts + sample.count; own++)
                if (fabs(own->before.compute_s - cut->before.compute_s) <= step_s)
                    least_bytes = fmin(least_bytes, own->crossing_bytes);
            matched += least_bytes <= cut->crossing_bytes;
        }
        listed += all.count;
        in_order += graph.n_nodes + 1;
        sc_graph_cuts_free(&sample);
        sc_graph_cuts_free(&all);
        sc_graph_free(&graph);
    }
    print_message("%d of %d cuts, of which %d lie along the order\n", matched, listed, in_order);
    assert_true(matched - in_order > (listed - in_order) / 2);
}

TEST(an_output_crosses_each_boundary_once_until_its_last_use)
{
    sc_graph_node nodes[] = {{.load.activation_bytes = 1},
                             {.load.activation_bytes = 10, .from = {(int[]){0}, 1}},
                             {.load.activation_bytes = 100, .from = {(int[]){0, 1}, 2}},
                             {.load.activation_bytes = 1000, .from = {(int[]){2}, 1}}};
    const double expected[] = {1, 11, 100, 0};
    for (int s = 0; s < 4; s++)
        assert_near(sc_graph_crossing_bytes(&(sc_graph){nodes, 4}, (int[]){0, 1, 2, 3}, s),
                    expected[s], 0);
}

static sc_graph read_graph(const char *name)
{
    char *path = peer_path(name), *text;
    sc_graph graph;
    sc_error err;
    assert_ok(sc_text_file_read(path, &text, &err));
    assert_ok(sc_graph_parse(text, &graph, &err));
    free(text);
    free(path);
    return graph;
}

/* The optimizer's plan, from a run on one tier. */
static void lay_out(const json_t *run, layout *l)
{
    const json_t *stages = json_object_get(json_object_get(run, "levels"), "1");
    l->n_stages = (int)json_array_size(stages);
    for (int s = 0; s < l->n_stages; s++) {
        const json_t *numbers = json_array_get(json_object_get(run, "stage_node_numbers"), s);
        l->replicas[s] =
            (int)json_integer_value(json_object_get(json_array_get(stages, s), "replicas"));
        for (int n = 0; n < (int)json_array_size(numbers); n++)
            for (int i = 0; i < l->graph->n_nodes; i++)
                if (strtol(l->graph->nodes[i].id + strlen("node"), NULL, 10) == int_at(numbers, n))
                    l->stage_of[i] = s;
    }
}

TEST(no_plan_of_the_optimizer_is_faster)
{
    json_t *runs = peer_results("pipedream_optimizer", "runs");
    int compared = 0;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        const char *args = json_string_value(json_object_get(run, "args"));
        if (json_object_size(json_object_get(run, "levels")) != 1)
            continue;
        sc_graph graph = read_graph(json_string_value(json_object_get(run, "input")));
        const sc_graph_problem problem = {
            .gpus = (int)strtol(args + strlen("-n"), NULL, 10),
            .gpus_per_node = 8,
            .bytes_per_s = {[SC_TIER_NODE] = 1e9, [SC_TIER_NETWORK] = 1e9},
            .memory_bytes = SC_NO_LIMIT,
            .replicas = {(int[]){1}, !!strstr(args, "straight")}};
        layout l = {&graph, &problem, sc_alloc(graph.n_nodes, sizeof(int)),
                    .free_transfers = !strstr(args, "compression")};
        lay_out(run, &l);
        assert_near(cost_s(&l), json_real_value(json_object_get(run, "time_per_minibatch_s")),
                    1e-6);
        l.free_transfers = false;
        assert_true(searched_s(&graph, &problem, 2000) <= cost_s(&l) * (1 + 1e-9));
        compared++;
        free(l.stage_of);
        sc_graph_free(&graph);
    }
    assert_int_equal(compared, 46);
    json_decref(runs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_graphs_equal_brute_force),
        cmocka_unit_test(a_sample_matches_most_cuts_that_lie_off_the_order),
        cmocka_unit_test(an_output_crosses_each_boundary_once_until_its_last_use),
        cmocka_unit_test(no_plan_of_the_optimizer_is_faster),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
