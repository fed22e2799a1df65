/* The search's laws, on seeded jobs whose memory is tight. CI runs a sample; for more,
 * STAGECUT_LAW_JOBS=2000 build/tests/test_unit_laws, and STAGECUT_LAW_SEED moves the first seed.
 * STAGECUT_LAW_CORNERS counts the layouts of large jobs. */
#include "base/alloc.h"
#include "base/arith.h"
#include "io/import.h"
#include "io/source.h"
#include "plan/planner.h"
#include "plan/search.h"
#include "tests/testing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SAMPLE = 20, SAMPLE_CORNERS = 300, NARROWINGS = 5, MOST_FOR_EXHAUSTIVE = 6 };

typedef struct {
    uint64_t seed;
    char name[64], cluster[64];
    sc_source_names source;
    sc_plan_options options; /* Its lists are borrowed. */
    int gpus, long_effort;
    double slack; /* the share by which a bound may be too high */
} job;

static int between(uint64_t *seed, int low, int high)
{
    return low + (int)sc_random_below(seed, high - low + 1);
}

#define PICK(seed, type, ...)                                                                      \
    ((type[]){                                                                                     \
        __VA_ARGS__})[between(seed, 0, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)) - 1)]

static void give(job *j, const char *setting, const char *value)
{
    sc_error err;
    assert_ok(sc_given_set(&j->source.given, setting, value, &err));
}

/* Layers that differ threefold in time and ninefold in size. */
static void write_table(job *j, uint64_t *seed)
{
    char path[] = "/tmp/stagecut-laws-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    fputs("cutpoint,microbatch,forward_s,backward_s,parameters,saved_bytes,output_bytes\n", file);
    for (int i = 0, n = between(seed, 4, 40); i < n; i++) {
        const double forward_s = between(seed, 30, 90) * 1e-4;
        const int parameters = between(seed, 20, 180) * 1000000, saved = between(seed, 1, 9),
                  output = between(seed, 1, 4);
        for (int size = 1; size <= 2; size++)
            fprintf(file, "%d,%d,%g,%g,%d,%d00000000,%d0000000\n", i, size,
                    forward_s * (0.15 + 0.85 * size), 2 * forward_s * (0.15 + 0.85 * size),
                    parameters, saved * size, output * size);
    }
    fclose(file);
    sc_error err;
    sc_import_report report = {.path = path};
    const sc_import_options options = {.model = "table", .job.precision = SC_BF16, .command = ""};
    sc_profile_outcome outcome = {0};
    snprintf(j->name, sizeof j->name, "%s.h5", path);
    assert_ok(sc_import_and_save(&report, 1, &options, j->name, &outcome, &err));
    sc_profile_outcome_free(&outcome);
    sc_import_report_free(&report);
    unlink(path);
}

/* One job in six has one. */
static void give_rare_setting(job *j)
{
    static const char *const settings[][2] = {{"offload", "optimizer"}, {"offload", "activations"},
                                              {"offload", "weights"},   {"lora", "16"},
                                              {"optimizer", "muon"},    {"mean-seq-len", "300"}};
    uint64_t seed = ~j->seed;
    const int which = between(&seed, 0, 6 * SC_COUNT(settings) - 1);
    if (which < SC_COUNT(settings))
        give(j, settings[which][0], settings[which][1]);
}

static void draw_model(job *j, uint64_t *seed)
{
    typedef const char *text;
    snprintf(j->name, sizeof j->name, "%s",
             PICK(seed, text, "gpt2", "gpt2-xl", "llama-2-7b", "llama-3-8b", "gemma-2-9b",
                  "qwen3-8b", "llama-3-70b", "mixtral-8x7b", "qwen3-30b-a3b", "gpt-oss-20b",
                  "glm-4.5-air", "nemotron-3-nano-30b-a3b"));
    const text framework = PICK(seed, text, NULL, NULL, NULL, "megatron", "megatron", "megatron",
                                "torchtitan", "torchtitan", "deepspeed", "nanotron", "pytorch");
    if (framework)
        give(j, "for", framework);
    give(j, "seq-len",
         strncmp(j->name, "gpt2", 4) == 0 ? "1024"
                                          : PICK(seed, text, "1024", "2048", "4096", "16384"));
    give_rare_setting(j);
    const int first = between(seed, 1, j->gpus - 1);
    snprintf(j->cluster, sizeof j->cluster, "h100-sxm:%d,a100-80gb:%d", first, j->gpus - first);
    if (j->gpus - first > 1 && between(seed, 0, 1))
        snprintf(j->cluster, sizeof j->cluster, "h100-sxm:%d,a100-80gb:%d,l40s:%d", first,
                 (j->gpus - first + 1) / 2, (j->gpus - first) / 2);
    if (between(seed, 0, 5) == 0 && (!framework || framework[0] == 'm'))
        j->source.cluster = j->cluster;
    else
        j->source.hardware = PICK(seed, text, "h100-sxm", "a100-80gb", "l40s", "b200");
}

static void draw_job(job *j, uint64_t *seed)
{
    *j = (job){.seed = *seed, .options = SC_NO_OPTIONS, .source.takes_cluster = true};
    j->source.name = j->name;
    j->gpus = PICK(seed, int, 2, 3, 4, 4, 6, 8, 8, 8, 12, 16, 16, 24, 32, 64);
    j->options.global_batch = PICK(seed, int, 4, 8, 12, 16, 24, 32, 48, 64, 96, 256);
    j->options.headroom = 0;
    j->options.memory_bytes = INT64_C(1) << 50;
    const bool is_table = between(seed, 0, 3) == 0;
    if (is_table) {
        j->gpus = SC_MIN(j->gpus, 16);
        j->options.gpus_per_node = 4;
        write_table(j, seed);
    } else {
        draw_model(j, seed);
    }
    if (is_table || between(seed, 0, 2) == 0) {
        j->options.bytes_per_s[SC_TIER_NODE] = 1e9 * between(seed, 20, 300);
        j->options.bytes_per_s[SC_TIER_NETWORK] = 1e9 * between(seed, 1, 20);
    } else {
        j->options.network_bytes_per_s = 1e9 * between(seed, 3, 400);
    }
}

/* The caller closes it. False if `plan` would refuse the job. */
static bool open_job(const job *j, sc_planner *p, sc_query *query)
{
    sc_error err;
    *p = (sc_planner){0};
    if (sc_source_load(&j->source, &p->request, &p->notes, &err) != SC_OK)
        return false;
    p->request.options = j->options;
    p->request.options.choices = (sc_choices){0};
    *query = (sc_query){.problem = &p->problem,
                        .choices = &j->options.choices,
                        .global_batch = j->options.global_batch,
                        .top = j->options.top,
                        .exhaustive = j->options.exhaustive,
                        .long_effort = j->long_effort};
    return sc_planner_open(p, &err) == SC_OK;
}

static int broken;

static void print_plan(const sc_plan *plan)
{
    char *layout = plan->cut ? sc_layout_describe(&plan->layout) : sc_strdup("none");
    const sc_variant *v = &plan->layout.variant;
    print_error("  %.9g s: %s; cp kind %d, dispatcher %d, overlaps %d and %d\n", plan->step_s,
                layout, v->cp_kind, v->dispatcher, v->tp_overlap, v->ep_overlap);
    free(layout);
}

/* With the command of the job that was changed, but for its layout flags. */
static void report(const job *j, const char *law, const sc_plan *plan, const sc_plan *other)
{
    const sc_plan_options *o = &j->options;
    print_error("seed %llu breaks '%s'\n  %s --%s %s --gpus %d --global-batch %d --memory %lld",
                (unsigned long long)j->seed, law, j->name,
                j->source.cluster ? "cluster" : "hardware",
                j->source.cluster    ? j->cluster
                : j->source.hardware ? j->source.hardware
                                     : "none",
                j->gpus, o->global_batch, (long long)o->memory_bytes);
    for (sc_setting_id id = 0; id < SC_N_SETTINGS; id++)
        if (j->source.given.has[id])
            print_error(" --%s %s", sc_settings[id].flag,
                        sc_setting_label(&sc_settings[id], &j->source.given.job).text);
    if (o->network_bytes_per_s > 0)
        print_error(" --network %gGB/s\n", o->network_bytes_per_s / 1e9);
    else
        print_error(" --bandwidth %gGB/s,%gGB/s\n", o->bytes_per_s[SC_TIER_NODE] / 1e9,
                    o->bytes_per_s[SC_TIER_NETWORK] / 1e9);
    print_plan(plan);
    print_plan(other);
    broken++;
}

/* A bound above its step breaks a law only if the bar falls between them, so it is a fault of its
 * own. Variants are ordered by sums of differences, and a slower one can hide more of a rank's
 * gradients. Both have made bounds miss by up to 0.5%. */
#define VARIANT_SLACK 0.01

/* With a bar just above a plan, every bound that is too high for it shows. */
static void find_again(const job *j, sc_query query, const sc_plan *plan)
{
    sc_plan again;
    query.exhaustive = false;
    if (!sc_search_best(&query, j->gpus, plan->step_s * (1 + 1e-7 + j->slack), &again))
        report(j, "a bar just above a plan does not hide it", plan, &again);
    sc_plan_free(&again);
}

/* The first plan, or the nearest. Its step is INFINITY if there is none. The caller frees it. */
static sc_plan plan_of(const job *j, bool nearest)
{
    sc_planner p;
    sc_query query;
    sc_plan plan = {.step_s = INFINITY};
    if (open_job(j, &p, &query) && !(nearest && sc_search_nearest(&query, j->gpus, &plan))) {
        sc_ranking ranking = nearest ? (sc_ranking){0} : sc_search_rank(&query, j->gpus);
        plan = ranking.n_plans ? sc_plan_copy(ranking.plans) : (sc_plan){.step_s = INFINITY};
        if (ranking.worst_bound > 1 + VARIANT_SLACK)
            report(j, "no bound is above its step", &plan, &plan);
        if (plan.cut)
            find_again(j, query, &plan);
        sc_ranking_free(&ranking);
    }
    sc_planner_close(&p);
    return plan;
}

typedef struct {
    int jobs, bound_by_memory, narrowed, exhausted;
} tally;

typedef enum { NO_FASTER, NO_SLOWER, THE_SAME } relation;

static bool is_same(const sc_plan *a, const sc_plan *b)
{
    return a->step_s == b->step_s && a->peak_bytes == b->peak_bytes &&
           memcmp(&a->layout.mesh, &b->layout.mesh, sizeof a->layout.mesh) == 0 &&
           a->layout.chunks == b->layout.chunks &&
           memcmp(a->cut, b->cut, (size_t)sc_layout_stages(&a->layout) * sizeof *a->cut) == 0;
}

/* Gives the other job's step. */
static double hold(const char *law, const sc_plan *plan, const job *other, relation wanted)
{
    sc_plan theirs = plan_of(other, false);
    const double step_s = theirs.step_s, slack = 1 + 1e-8;
    if (!(wanted == NO_FASTER   ? step_s * slack >= plan->step_s
          : wanted == NO_SLOWER ? step_s <= plan->step_s * slack
                                : is_same(plan, &theirs)))
        report(other, law, plan, &theirs);
    sc_plan_free(&theirs);
    return step_s;
}

/* One value of one flag. Half the time the rest of the mesh stays, where the rivals are closest. */
static void hold_narrowed(tally *t, job j, const sc_plan *plan, uint64_t *seed)
{
    typedef const char *text;
    sc_choices *c = &j.options.choices;
    sc_mesh mesh = plan->layout.mesh;
    if (between(seed, 0, 1)) {
        c->pp = (sc_ints){&mesh.pp, 1};
        c->tp = (sc_ints){&mesh.tp, 1};
    }
    sc_ints *lists[] = {&c->dp, &c->tp, &c->pp, &c->cp, &c->ep, &c->microbatch, &c->chunks};
    int value = PICK(seed, int, 1, 2, 2, 3, 4, 4, 5, 6, 8, 16, 17);
    sc_recompute recompute = {(sc_recompute_kind)between(seed, 0, SC_RECOMPUTE_BLOCK), 0};
    recompute.blocks = recompute.kind == SC_RECOMPUTE_BLOCK ? between(seed, 0, 6) : 0;
    const int which = between(seed, 0, SC_COUNT(lists) + 10);
    switch (which - SC_COUNT(lists)) {
    case 0:
        value %= 4;
        c->zero = (sc_ints){&value, 1};
        break;
    case 1:
    case 2:
        value = PICK(seed, int, SC_1F1B, SC_GPIPE, SC_INTERLEAVED, SC_ZERO_BUBBLE, SC_VARUNA,
                     SC_ZB_2P, SC_ZB_V, SC_DUALPIPE_V);
        c->schedule = (sc_ints){&value, 1};
        break;
    case 3:
    case 4:
        c->recompute = &recompute;
        c->n_recompute = 1;
        break;
    case 5:
        j.options.even_split = true;
        break;
    case 6:
        give(&j, "loss", PICK(seed, text, "full", "chunked"));
        break;
    case 7:
        give(&j, PICK(seed, text, "shard-size", "etp"), PICK(seed, text, "2", "4", "8"));
        break;
    case 8:
        give(&j, PICK(seed, text, "tp-overlap", "ep-overlap"), PICK(seed, text, "yes", "no"));
        break;
    case 9:
        give(&j, "cp-kind", PICK(seed, text, "ring", "alltoall", "allgather"));
        break;
    case 10:
        give(&j, "dispatcher", PICK(seed, text, "alltoall", "allgather"));
        break;
    default:
        *lists[which] = (sc_ints){&value, 1};
    }
    char law[48];
    snprintf(law, sizeof law, "narrowing %d never wins", which);
    t->narrowed += hold(law, plan, &j, NO_FASTER) < INFINITY;
}

static void hold_laws(tally *t, job j, uint64_t *seed)
{
    sc_plan plan = plan_of(&j, false);
    if (!plan.cut) {
        report(&j, "what the nearest layout needs is enough", &plan, &plan);
        return;
    }
    for (int i = 0; i < NARROWINGS; i++)
        hold_narrowed(t, j, &plan, seed);

    job other = j;
    other.options.top = between(seed, 2, 10);
    hold("--top changes no plan", &plan, &other, THE_SAME);
    other.long_effort = 1 + (int)(j.seed % 4) * 1000;
    hold("a team finds the same plan", &plan, &other, THE_SAME);
    other = j;
    other.options.memory_bytes += j.options.memory_bytes / PICK(seed, int, 100, 30, 10, 4);
    t->bound_by_memory +=
        hold("more memory is never slower", &plan, &other, NO_SLOWER) < plan.step_s;
    other = j;
    const double more = PICK(seed, double, 1.01, 1.1, 2);
    other.options.bytes_per_s[SC_TIER_NODE] *= between(seed, 0, 1) ? more : 1;
    other.options.bytes_per_s[SC_TIER_NETWORK] *= more;
    other.options.network_bytes_per_s *= more;
    hold("more bandwidth is never slower", &plan, &other, NO_SLOWER);
    other = j;
    other.gpus += j.source.cluster ? 0 : between(seed, 1, j.gpus);
    hold("more GPUs are never slower", &plan, &other, NO_SLOWER);
    other = j;
    other.options.exhaustive = true;
    if (j.gpus <= MOST_FOR_EXHAUSTIVE && between(seed, 0, 1)) {
        hold("the default equals --exhaustive", &plan, &other, THE_SAME);
        t->exhausted++;
    }
    sc_plan_free(&plan);
    t->jobs++;
}

static int from_environment(const char *name, int usual)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : usual;
}

/* Its memory lies between what the nearest layout needs and what the fastest would like. False if
 * it has no plan with any. */
static bool tighten(job *j, uint64_t *seed)
{
    j->options.top = 1;
    sc_plan fastest = plan_of(j, false), nearest = plan_of(j, true);
    const bool has_plan = fastest.cut;
    const double least = (double)nearest.peak_bytes + 1;
    if (has_plan)
        j->options.memory_bytes = sc_whole(
            least * pow(sc_larger((double)fastest.peak_bytes / least, 1), sc_random_unit(seed)));
    sc_plan_free(&fastest);
    sc_plan_free(&nearest);
    return has_plan;
}

TEST(no_job_breaks_a_law)
{
    const int count = from_environment("STAGECUT_LAW_JOBS", SAMPLE);
    tally t = {0};
    broken = 0;
    for (int next = from_environment("STAGECUT_LAW_SEED", 1); t.jobs < count && broken < 20;
         next++) {
        uint64_t seed = (uint64_t)next;
        job j;
        draw_job(&j, &seed);
        if (tighten(&j, &seed))
            hold_laws(&t, j, &seed);
        if (j.name[0] == '/')
            unlink(j.name);
    }
    print_message("%d jobs, %d of them faster with more memory; %d narrower plans; %d exhaustive\n",
                  t.jobs, t.bound_by_memory, t.narrowed, t.exhausted);
    assert_int_equal(broken, 0);
    assert_true(4 * t.bound_by_memory >= t.jobs && t.narrowed >= 2 * t.jobs &&
                10 * t.exhausted >= t.jobs);
}

/* Under Varuna only the last stage reruns nothing, so it may take blocks that no other can. */
TEST(one_microbatch_under_varuna_is_not_hidden)
{
    job j = {.name = "mixtral-8x7b", .gpus = 64, .options = SC_NO_OPTIONS};
    j.source = (sc_source_names){.name = j.name, .hardware = "h100-sxm"};
    j.options.choices = (sc_choices){.tp = {&(int){4}, 1},
                                     .pp = {&(int){8}, 1},
                                     .microbatch = {&(int){2}, 1},
                                     .schedule = {&(int){SC_VARUNA}, 1}};
    j.options.global_batch = 4;
    j.options.top = 1;
    j.options.headroom = 0;
    j.options.memory_bytes = 20394158789;
    j.options.network_bytes_per_s = 313e9;
    broken = 0;
    sc_plan plan = plan_of(&j, false);
    assert_int_equal(plan.layout.microbatches, 1);
    assert_int_equal(broken, 0);
    sc_plan_free(&plan);
}

/* One mesh and size of a large job, with most other choices made too. */
typedef struct {
    int dp, tp, pp, cp, ep, microbatch, zero, chunks, schedule;
    sc_recompute recompute;
} corner;

static void draw_corner(job *j, corner *at, uint64_t *seed)
{
    typedef const char *text;
    static const text models[] = {"llama-3-70b",
                                  "gemma-2-9b",
                                  "deepseek-v3",
                                  "deepseek-v3",
                                  "glm-4.5-air",
                                  "qwen3-30b-a3b",
                                  "nemotron-3-nano-30b-a3b"};
    *j = (job){.seed = *seed, .options = SC_NO_OPTIONS, .source.takes_cluster = true};
    const int model = between(seed, 0, SC_COUNT(models) - 1);
    *at = (corner){.dp = PICK(seed, int, 1, 2, 4, 8, 16, 24), .tp = PICK(seed, int, 1, 2, 4)};
    at->pp = PICK(seed, int, 1, 2, 2, 3, 4, 4, 6, 8, 12, 15, 16, 21, 30, 40, 61);
    at->cp = PICK(seed, int, 1, 1, 2);
    at->ep = model > 1 ? PICK(seed, int, 1, 2, 8, 16) : 1;
    at->microbatch = PICK(seed, int, 1, 1, 2, 5);
    at->zero = between(seed, 0, 3);
    at->chunks = PICK(seed, int, 1, 1, 2, 2, 3, 4, 7, 14);
    at->schedule = between(seed, 0, SC_N_SCHEDULES - 1);
    at->recompute.kind = (sc_recompute_kind)between(seed, 0, SC_RECOMPUTE_BLOCK);
    sc_choices *c = &j->options.choices;
    *c = (sc_choices){{&at->dp, 1}, {&at->tp, 1},         {&at->pp, 1},          {&at->cp, 1},
                      {&at->ep, 1}, {&at->microbatch, 1}, .zero = {&at->zero, 1}};
    const int left_open = between(seed, 0, 2);
    c->chunks = (sc_ints){&at->chunks, left_open != 0};
    c->schedule = (sc_ints){&at->schedule, left_open == 0 || between(seed, 0, 1)};
    c->recompute = &at->recompute;
    c->n_recompute = left_open != 1;

    snprintf(j->name, sizeof j->name, "%s", models[model]);
    j->source.name = j->name;
    const int stage = at->dp * at->tp * at->cp, fast = between(seed, 1, at->pp);
    j->gpus = stage * at->pp;
    snprintf(j->cluster, sizeof j->cluster, "h100-sxm:%d,a100-80gb:%d", stage * fast,
             stage * (at->pp - fast));
    if (fast < at->pp && at->pp <= 8 && between(seed, 0, 2) == 0)
        j->source.cluster = j->cluster;
    else
        j->source.hardware = PICK(seed, text, "h100-sxm", "a100-80gb", "gb200");
    if (between(seed, 0, 2) == 0)
        give(j, "for", PICK(seed, text, "megatron", "torchtitan"));
    give(j, "seq-len", "4096");
    give(j, "etp", "1");
    give_rare_setting(j);
    if (between(seed, 0, 2) == 0) {
        j->slack = VARIANT_SLACK;
    } else {
        give(j, "cp-kind", PICK(seed, text, "ring", "alltoall", "allgather"));
        give(j, "dispatcher", PICK(seed, text, "alltoall", "alltoall", "allgather"));
        give(j, "tp-overlap", PICK(seed, text, "yes", "no"));
        give(j, "ep-overlap", PICK(seed, text, "yes", "no"));
    }
    j->options.global_batch =
        at->dp * at->microbatch *
        PICK(seed, int, 1, 3, at->pp, at->pp, 2 * at->pp, 3 * at->pp + 1, 8 * at->pp);
    j->options.headroom = 0;
    j->options.memory_bytes = INT64_C(1) << 50;
    j->options.network_bytes_per_s = 1e9 * between(seed, 3, 400);
}

/* The laws see only bounds near the best of a small job. Here each plan is found without any. */
TEST(no_bound_hides_a_layout_of_a_large_job)
{
    const int count = from_environment("STAGECUT_LAW_CORNERS", SAMPLE_CORNERS);
    broken = 0;
    for (int next = from_environment("STAGECUT_LAW_SEED", 1), done = 0; done < count; next++) {
        uint64_t seed = (uint64_t)next;
        job j;
        corner at;
        draw_corner(&j, &at, &seed);
        if (!tighten(&j, &seed))
            continue;
        j.options.exhaustive = true;
        sc_plan plan = plan_of(&j, false);
        done += plan.cut != NULL;
        sc_plan_free(&plan);
    }
    assert_int_equal(broken, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_bound_hides_a_layout_of_a_large_job),
                                       cmocka_unit_test(one_microbatch_under_varuna_is_not_hidden),
                                       cmocka_unit_test(no_job_breaks_a_law)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
