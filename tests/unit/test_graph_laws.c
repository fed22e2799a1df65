/* The laws of the search for a graph's plan, on seeded jobs. CI runs a sample; for more,
 * STAGECUT_LAW_JOBS=2000 build/tests/test_unit_graph_laws. */
#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "io/conf_verdict.h"
#include "io/export/pipedream.h"
#include "io/graph_file.h"
#include "io/graph_plan_file.h"
#include "pipedream/graph_choice.h"
#include "tests/testing.h"

#include <stdio.h>
#include <unistd.h>

enum { SAMPLE = 300, MOST_GPUS = 40 };

typedef struct {
    uint64_t seed;
    int number;
    bool is_sampled; /* Its cuts are, as if it had too many. */
    sc_graph graph;
    sc_graph_problem problem;
    double step_s; /* infinite if nothing fits */
} job;

static int draw(job *j, int low, int high)
{
    return low + (int)sc_random_below(&j->seed, high - low + 1);
}

/* An input, and then a chain, or layers that also take from earlier ones. */
static void draw_graph(job *j)
{
    const int layers = draw(j, 3, 10), reach = draw(j, 1, 3);
    sc_text text = {0}, edges = {0};
    for (int i = 0; i <= layers; i++) {
        const int ms = draw(j, 1, 60), activation_mb = draw(j, 1, 12);
        const int parameter_mb = draw(j, 0, 4) ? draw(j, 1, 40) : 0;
        sc_text_add(&text,
                    "node%d -- %s -- forward_compute_time=0, backward_compute_time=%d, "
                    "activation_size=%d000000, parameter_size=%de6\n",
                    i, i ? "Linear" : "Input", ms, activation_mb, i ? parameter_mb : 0);
        for (int from = SC_MAX(i - reach, 0), taken = 0; from < i; from++)
            if (draw(j, 0, 1) || (from == i - 1 && !taken)) {
                sc_text_add(&edges, "\tnode%d -- node%d\n", from, i);
                taken++;
            }
    }
    sc_text_add(&text, "%s", edges.data);
    sc_error err;
    assert_ok(sc_graph_parse(text.data, &j->graph, &err));
    free(edges.data);
    free(text.data);
}

/* A short epoch limits these small plans as a real one limits those for a hundred GPUs. */
static job draw_job(int number)
{
    job j = {.seed = (uint64_t)number, .number = number, .is_sampled = number % 3 == 0};
    draw_graph(&j);
    sc_graph_problem *p = &j.problem;
    p->gpus = draw(&j, 2, MOST_GPUS);
    p->gpus_per_node = draw(&j, 1, 8);
    p->bytes_per_s[SC_TIER_NODE] = draw(&j, 1, 20) * 1e9;
    p->bytes_per_s[SC_TIER_NETWORK] =
        draw(&j, 0, 3) ? draw(&j, 1, 4) * 1e9 : p->bytes_per_s[SC_TIER_NODE];
    p->memory_bytes = draw(&j, 0, 3) ? draw(&j, 120, 500) * INT64_C(1000000) : SC_NO_LIMIT;
    p->state_per_weight = 2;
    p->most_minibatches = draw(&j, 0, 2) ? draw(&j, 8, 200) : 0;
    return j;
}

/* Has no stages if nothing fits. Any other must be valid, and proven the fastest of all cuts. */
static sc_graph_plan best_plan(const job *j, const sc_graph_problem *problem)
{
    sc_notes notes = {0};
    sc_graph_cuts cuts = j->is_sampled ? sc_graph_cuts_of(&j->graph, 4, 6)
                                       : sc_graph_choose_cuts(&j->graph, false, &notes);
    sc_graph_plan plan = {0};
    sc_error err;
    bool proven;
    if (sc_graph_choose_plan(&j->graph, &cuts, problem, &plan, &proven, &notes, &err) == SC_OK)
        assert_that((proven || j->is_sampled) && plan.fits && plan.gpus <= problem->gpus &&
                        sc_graph_plan_is_regular(problem, &plan),
                    "job %d: the plan is unproven or not valid", j->number);
    sc_graph_cuts_free(&cuts);
    sc_notes_free(&notes);
    return plan;
}

static double best_s(const job *j, const sc_graph_problem *problem)
{
    sc_graph_plan plan = best_plan(j, problem);
    const double step_s = plan.n_stages ? plan.step_s : INFINITY;
    sc_graph_plan_free(&plan);
    return step_s;
}

/* Gives whether the change made a difference. */
static bool assert_ordered(const job *j, const char *change, double wider_s, double narrower_s)
{
    assert_that(wider_s <= narrower_s * (1 + 1e-8), "job %d, %s: %.9g s is slower than %.9g s",
                j->number, change, wider_s, narrower_s);
    return wider_s * (1 + 1e-8) < narrower_s;
}

static bool more_is_never_slower(job *j)
{
    sc_graph_problem more[] = {j->problem, j->problem, j->problem, j->problem};
    const char *names[] = {"more GPUs", "more memory", "faster nodes", "a faster network"};
    more[0].gpus += draw(j, 1, 3);
    if (j->problem.memory_bytes != SC_NO_LIMIT)
        more[1].memory_bytes += draw(j, 1, 40) * INT64_C(1000000);
    more[2].bytes_per_s[SC_TIER_NODE] *= draw(j, 11, 40) / 10.0;
    more[3].bytes_per_s[SC_TIER_NETWORK] *= draw(j, 11, 40) / 10.0;
    bool gained = false;
    for (size_t i = 0; i < SC_COUNT(more); i++)
        gained |= assert_ordered(j, names[i], best_s(j, &more[i]), j->step_s);
    return gained;
}

static void a_list_of_replicas_never_wins(job *j)
{
    int counts[MOST_GPUS];
    sc_graph_problem listed = j->problem;
    listed.replicas.values = counts;
    for (int replicas = 1; replicas <= listed.gpus; replicas++)
        if (draw(j, 0, 1) || replicas == listed.gpus)
            counts[listed.replicas.count++] = replicas;
    assert_ordered(j, "any replicas", j->step_s, best_s(j, &listed));
}

static bool a_longer_epoch_is_never_slower(const job *j)
{
    sc_graph_problem longer = j->problem;
    longer.most_minibatches = 2 * sc_graph_most_minibatches(&longer);
    return assert_ordered(j, "a longer epoch", best_s(j, &longer), j->step_s);
}

/* As `export` and then `explain --conf` do. */
static void the_export_reads_back(const job *j, const sc_graph_plan *plan)
{
    sc_error err;
    sc_graph_export export;
    json_t *object = sc_graph_plan_json("drawn", &j->graph, &j->problem, plan);
    assert_ok(sc_export_graph_plan(object, &export, &err));
    char path[] = "/tmp/stagecut-conf-XXXXXX";
    const int file = mkstemp(path);
    assert_true(file >= 0 && dprintf(file, "%s", export.conf.data) > 0 && close(file) == 0);
    sc_verdict verdict = {0};
    const sc_status status = sc_verdict_of_conf(path, &verdict, &err);
    unlink(path);
    assert_ok(status);

    sc_graph_source source = {.problem = j->problem};
    sc_graph_plan read;
    assert_ok(sc_graph_parse(export.graph.data, &source.graph, &err));
    assert_ok(sc_verdict_add_graph(&verdict, &source, &read, &err));
    assert_that(verdict.outcome == SC_RUN_COMPLETES, "job %d does not complete", j->number);
    assert_near(read.step_s, plan->step_s, 1e-12);
    assert_int_equal(read.peak_bytes, plan->peak_bytes);
    sc_graph_plan_free(&read);
    sc_graph_free(&source.graph);
    sc_verdict_free(&verdict);
    sc_graph_export_free(&export);
    json_decref(object);
}

TEST(no_graph_breaks_a_law)
{
    const char *asked = getenv("STAGECUT_LAW_JOBS");
    const int count = asked ? (int)strtol(asked, NULL, 10) : SAMPLE;
    int fitted = 0, gained = 0, limited = 0;
    for (int number = 1; number <= count; number++) {
        job j = draw_job(number);
        sc_graph_plan plan = best_plan(&j, &j.problem);
        j.step_s = plan.n_stages ? plan.step_s : INFINITY;
        gained += more_is_never_slower(&j);
        limited += a_longer_epoch_is_never_slower(&j);
        a_list_of_replicas_never_wins(&j);
        if (plan.n_stages) {
            the_export_reads_back(&j, &plan);
            fitted++;
        }
        sc_graph_plan_free(&plan);
        sc_graph_free(&j.graph);
    }
    print_message("Of %d jobs, %d fit, %d gain from more, and %d from a longer epoch.\n", count,
                  fitted, gained, limited);
    /* The limits must bind, or the laws would hold for any search. */
    assert_true(fitted >= count / 2 && gained >= count / 2 && limited >= count / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_graph_breaks_a_law)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
