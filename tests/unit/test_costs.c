/* Links and layers priced from each of their sources, against closed forms. */
#include "base/alloc.h"
#include "cost/layers.h"
#include "framework/framework.h"
#include "tests/models/models.h"

#define GB 1e9

static const sc_group node_of_4 = {4, 1, 0}, two_nodes_of_4 = {8, 2, 0};

static const sc_hardware gpu = {.bf16_tflops = 100,
                                .memory_bytes_per_s = 1e12,
                                .multiprocessors = 100,
                                .node_bytes_per_s = 200 * GB,
                                .network_bytes_per_s = 10 * GB,
                                .factors.of = {[SC_FACTOR_NODE] = 0.5,
                                               [SC_FACTOR_NETWORK] = 0.8,
                                               [SC_FACTOR_CONGESTION] = 0.12,
                                               [SC_FACTOR_OVERLAP] = 0.75}};

#define assert_price(price, time_s, from)                                                          \
    do {                                                                                           \
        const sc_price priced = (price);                                                           \
        assert_near(priced.s, time_s, 1e-12);                                                      \
        assert_int_equal(priced.source, from);                                                     \
    } while (0)

/* Run 1, on one class of device. */
static sc_profile *empty_profile(void)
{
    sc_profile *profile = sc_profile_create();
    sc_profile_add_run(profile, (sc_run_row){.id = 1, .time_s = 1});
    sc_profile_add_class(profile, (sc_class_row){.backend = "cuda", .name = "round"});
    return profile;
}

static sc_stats taking(double time_s)
{
    return (sc_stats){.median_s = time_s, .min_s = time_s, .samples = 9};
}

static void add_transfer(sc_profile *profile, sc_collective operation, sc_group group, double bytes,
                         sc_load load, double time_s)
{
    sc_profile_add_transfer(profile, (sc_transfer_row){.run = 1,
                                                       .class_id = profile->classes->id,
                                                       .operation = operation,
                                                       .transport = "nccl",
                                                       .from = -1,
                                                       .to = -1,
                                                       .group = -1,
                                                       .ranks = group.ranks,
                                                       .nodes = group.nodes,
                                                       .bytes = (int64_t)bytes,
                                                       .load = load,
                                                       .stats = taking(time_s)});
}

static void add_compute(sc_profile *profile, sc_id work, sc_pass pass, sc_load load, double time_s)
{
    sc_profile_add_compute(profile, (sc_compute_row){.run = 1,
                                                     .class_id = profile->classes->id,
                                                     .work = work,
                                                     .pass = pass,
                                                     .load = load,
                                                     .stats = taking(time_s)});
}

/* Inside a node it takes 0.1 s, and 0.2 s for each GB. */
static sc_profile *profile_of(sc_collective operation, sc_group group)
{
    sc_profile *profile = empty_profile();
    add_transfer(profile, operation, group, 1 * GB, SC_LOAD_QUIET, 0.3);
    add_transfer(profile, operation, group, 4 * GB, SC_LOAD_QUIET, 0.9);
    return profile;
}

static sc_links *links_of(const sc_profile *profile, const sc_hardware *hardware)
{
    return sc_links_create(&(sc_link_sources){
        .profile = profile, .class_id = profile ? profile->classes->id : 0, .hardware = hardware});
}

/* Thakur et al. (2005): a ring gathers in p - 1 steps of n / p bytes, and all-reduces in twice
 * that. */
TEST(stated_links_are_rings_on_the_groups_tier_and_replace_all_else)
{
    sc_profile *profile = profile_of(SC_ALL_REDUCE, node_of_4);
    sc_links *links = sc_links_create(
        &(sc_link_sources){.profile = profile,
                           .hardware = &gpu,
                           .bytes_per_s = {[SC_TIER_NODE] = 100 * GB, [SC_TIER_NETWORK] = 10 * GB},
                           .latency_s = {[SC_TIER_NODE] = 1e-3, [SC_TIER_NETWORK] = 5e-3}});
    assert_price(sc_links_price(links, SC_ALL_REDUCE, node_of_4, 4 * GB), 6 * (1e-3 + 0.01),
                 SC_DATASHEET);
    assert_price(sc_links_price(links, SC_ALL_GATHER, two_nodes_of_4, 8 * GB), 7 * (5e-3 + 0.1),
                 SC_DATASHEET);
    assert_price(sc_links_price(links, SC_SEND, (sc_group){2, 2, 0}, 0), 5e-3, SC_DATASHEET);
    assert_near(sc_links_price(links, SC_ALL_REDUCE, (sc_group){1, 1, 0}, GB).s, 0, 0);
    sc_links_free(links);
    sc_profile_free(profile);
}

TEST(a_measured_size_is_exact_and_others_lie_on_the_line)
{
    sc_profile *profile = profile_of(SC_ALL_REDUCE, node_of_4);
    sc_links *links = links_of(profile, &gpu);
    assert_price(sc_links_price(links, SC_ALL_REDUCE, node_of_4, 4 * GB), 0.9, SC_MEASURED);
    assert_price(sc_links_price(links, SC_ALL_REDUCE, node_of_4, 2 * GB), 0.5, SC_INTERPOLATED);
    assert_price(sc_links_price(links, SC_ALL_REDUCE, node_of_4, 10 * GB), 2.1, SC_INTERPOLATED);
    assert_price(sc_links_price(links, SC_ALL_REDUCE, node_of_4, GB / 2), 0.2, SC_INTERPOLATED);
    /* A gather sends half of what an all-reduce does, and two ranks 1 / 1.5 of what four do. */
    assert_price(sc_links_price(links, SC_ALL_GATHER, node_of_4, 8 * GB), 0.9, SC_INTERPOLATED);
    assert_price(sc_links_price(links, SC_ALL_REDUCE, (sc_group){2, 1, 0}, 6 * GB), 0.9,
                 SC_INTERPOLATED);
    assert_null(sc_links_stand_in(links, SC_TIER_NODE));
    assert_false(sc_links_have_extrapolated(links));
    sc_links_free(links);
    sc_profile_free(profile);
}

TEST(an_unmeasured_collective_is_a_ring_of_measured_sends)
{
    sc_profile *profile = profile_of(SC_SEND, (sc_group){2, 1, 0});
    sc_links *links = links_of(profile, NULL);
    assert_price(sc_links_price(links, SC_ALL_REDUCE, node_of_4, 4 * GB), 6 * 0.3, SC_INTERPOLATED);
    sc_links_free(links);
    sc_profile_free(profile);
}

TEST(the_datasheet_gives_a_share_of_each_line_rate)
{
    sc_links *links = links_of(NULL, &gpu);
    assert_price(sc_links_price(links, SC_ALL_REDUCE, node_of_4, 4 * GB), 6.0 / 100, SC_DATASHEET);
    assert_price(sc_links_price(links, SC_SEND, (sc_group){2, 2, 0}, 4 * GB), 4.0 / 8,
                 SC_DATASHEET);
    /* 7 GB leave each node, through the cards of its four ranks. */
    assert_price(sc_links_price(links, SC_ALL_GATHER, two_nodes_of_4, 8 * GB), 7.0 / (4 * 8),
                 SC_DATASHEET);
    /* Three quarters of each rank's bytes leave, and a doubling of the nodes adds 12%. */
    assert_price(sc_links_price(links, SC_ALL_TO_ALL, (sc_group){16, 4, 0}, 8 * GB), 6.0 / 8 * 1.12,
                 SC_DATASHEET);

    /* Up and down a tree of three levels. The wire's time is too short to count. */
    sc_factors factors = gpu.factors;
    factors.of[SC_FACTOR_LATENCY] = 1e-3;
    sc_links_set_factors(links, &factors);
    assert_near(sc_links_price(links, SC_ALL_REDUCE, (sc_group){32, 8, 0}, 8).s, 6e-3, 1e-3);
    sc_links_free(links);
}

TEST(an_unmeasured_network_is_labelled_and_doubted)
{
    sc_profile *profile = profile_of(SC_SEND, (sc_group){2, 1, 0});
    sc_links *links = links_of(profile, &gpu), *bare = links_of(profile, NULL);
    assert_price(sc_links_price(links, SC_SEND, (sc_group){2, 2, 0}, 4 * GB), 0.5, SC_DATASHEET);
    assert_non_null(sc_links_stand_in(links, SC_TIER_NETWORK));
    assert_true(sc_links_have_extrapolated(links));
    sc_links_lean(links, 1);
    assert_price(sc_links_price(links, SC_SEND, (sc_group){2, 2, 0}, 4 * GB), 1, SC_DATASHEET);
    /* 100 Gb/s would take 0.32 s, but a network is not faster than the node's own links. */
    assert_price(sc_links_price(bare, SC_SEND, (sc_group){2, 2, 0}, 4 * GB), 0.9, SC_DATASHEET);
    sc_links_free(bare);
    sc_links_free(links);
    sc_profile_free(profile);
}

static double exposed_s(const sc_profile *profile, const sc_hardware *hardware, double transfer_s,
                        double compute_s)
{
    sc_links *links = links_of(profile, hardware);
    const double time_s = sc_links_exposed(links, (sc_price){transfer_s, SC_MEASURED}, compute_s).s;
    sc_links_free(links);
    return time_s;
}

TEST(the_datasheet_hides_a_share_of_the_shorter_and_no_source_nothing)
{
    assert_near(exposed_s(NULL, &gpu, 4, 10), 4 - 3, 1e-12);
    assert_near(exposed_s(NULL, &gpu, 10, 4), 10 - 3, 1e-12);
    assert_near(exposed_s(NULL, NULL, 4, 10), 4, 0);
}

static double measured_exposed_s(double transfer_slowdown, double compute_slowdown,
                                 double transfer_s, double compute_s)
{
    sc_profile *profile = profile_of(SC_ALL_REDUCE, node_of_4);
    add_transfer(profile, SC_ALL_REDUCE, node_of_4, GB, SC_LOAD_BUSY, 0.3 * transfer_slowdown);
    add_compute(profile, 7, SC_FORWARD, SC_LOAD_QUIET, 1);
    add_compute(profile, 7, SC_FORWARD, SC_LOAD_BUSY, compute_slowdown);
    const double time_s = exposed_s(profile, &gpu, transfer_s, compute_s);
    sc_profile_free(profile);
    return time_s;
}

TEST(measured_slowdowns_price_what_runs_side_by_side)
{
    /* The transfer takes 3 s, in which 2.4 s of the compute is done. The other 7.6 s run alone. */
    assert_near(measured_exposed_s(1.5, 1.25, 2, 10), 3 + 7.6 - 10, 1e-12);
    /* The compute takes 7.5 s, in which 5 s of the transfer is done. The other 15 s run alone. */
    assert_near(measured_exposed_s(1.5, 1.25, 20, 6), 7.5 + 15 - 6, 1e-12);
    /* Where overlap would lose, the two run one after the other. */
    assert_near(measured_exposed_s(3, 3, 2, 10), 2, 0);
}

/* A layer table of one cutpoint, whose backward takes twice its forward. */
static void add_table_row(sc_profile *profile, int microbatch, double forward_s, int64_t saved)
{
    const sc_id work = 100 + microbatch;
    sc_profile_add_layer(
        profile, (sc_layer_row){
                     .run = 1, .shard = {microbatch, 1, 1, 1}, .work = work, .saved_bytes = saved});
    add_compute(profile, work, SC_FORWARD, SC_LOAD_QUIET, forward_s);
    add_compute(profile, work, SC_INPUT_GRAD, SC_LOAD_QUIET, 2 * forward_s);
    add_compute(profile, work, SC_WEIGHT_GRAD, SC_LOAD_QUIET, 0);
}

TEST(a_microbatch_is_interpolated_between_its_nearest_neighbours_and_never_beyond)
{
    sc_profile *profile = empty_profile();
    const sc_id table = sc_profile_add_model(profile, "table", "");
    sc_profile_add_job(profile, (sc_job_row){.run = 1, .model = table});
    add_table_row(profile, 8, 9, 9000);
    add_table_row(profile, 2, 3, 2000);
    add_table_row(profile, 1, 2.5, 1500);
    add_table_row(profile, 16, 30, 17000);
    sc_links *links = links_of(profile, NULL);
    sc_costs *costs = sc_costs_create(&(sc_cost_sources){.table = table,
                                                         .profile = profile,
                                                         .class_id = profile->classes->id,
                                                         .links = links,
                                                         .gpus_per_node = 1});
    const sc_shard_cost *measured = sc_costs_of(costs, (sc_shard){8, 1, 1, 1}, 1),
                        *between = sc_costs_of(costs, (sc_shard){5, 1, 1, 1}, 1);
    assert_near(measured->total_s, 3 * 9, 1e-12);
    assert_near(sc_tally_share(measured->layers[0]->tallies, SC_MEASURED), 1, 0);
    assert_near(between->total_s, 3 * 6, 1e-12);
    assert_int_equal(between->layers[0]->footprint.saved_bytes, 5500);
    assert_near(sc_tally_share(between->layers[0]->tallies, SC_INTERPOLATED), 1, 0);
    assert_int_equal(sc_costs_of(costs, (sc_shard){17, 1, 1, 1}, 1)->coverage, SC_NOT_MEASURED);
    sc_costs_free(costs);
    sc_links_free(links);
    sc_profile_free(profile);
}

/* A block all-reduces its activations twice in a forward pass (Shoeybi et al., 2019). */
TEST(tensor_parallel_traffic_is_priced_on_the_tier_that_its_group_crosses)
{
    sc_model *model = model_of("llama-2-7b");
    sc_hardware hardware = gpu;
    hardware.factors = sc_factors_usual();
    const sc_link_sources stated = {
        .bytes_per_s = {[SC_TIER_NODE] = 100 * GB, [SC_TIER_NETWORK] = 10 * GB}};
    sc_links *links = sc_links_create(&stated);
    sc_costs *costs =
        sc_costs_create(&(sc_cost_sources){.model = model,
                                           .job = {.seq_len = 1024, .precision = SC_BF16},
                                           .hardware = &hardware,
                                           .links = links,
                                           .gpus_per_node = 4});
    for (int tp = 4; tp <= 8; tp *= 2) {
        const sc_tier tier = tp > 4 ? SC_TIER_NETWORK : SC_TIER_NODE;
        const sc_layer_cost *block =
            sc_costs_of(costs, (sc_shard){1, tp, 1, 1}, 8)->layers[model->layer_of[1]];
        const double expected_s =
            2 * (2.0 * 1024 * 4096) * 2 * (tp - 1) / tp / stated.bytes_per_s[tier];
        assert_near(block->traffic_s[0], expected_s, 1e-12);
        assert_near(block->tier_s[0][tier], expected_s, 1e-12);
    }
    sc_costs_free(costs);
    sc_links_free(links);
    sc_model_free(model);
}

static void assert_same_layer(const sc_layer_cost *a, const sc_layer_cost *b)
{
    for (sc_pass pass = 0; pass < SC_N_PASSES; pass++)
        assert_true(a->pass_s[pass] == b->pass_s[pass]);
    assert_true(a->selective_s == b->selective_s && a->sent_s == b->sent_s);
    assert_memory_equal(&a->footprint, &b->footprint, sizeof a->footprint);
}

/* Variants share their works and kernels, by keys that leave out what should not matter. */
TEST(a_variants_price_does_not_depend_on_those_priced_before_it)
{
    enum { GPUS = 64, VARIANTS = 100 };
    const sc_framework_traits *frameworks[] = {NULL, &sc_megatron.traits, &sc_torchtitan.traits};
    const int modules[] = {SC_MODULE_CORE_ATTN, SC_MODULE_MLA_UP_PROJ | SC_MODULE_MOE_ACT,
                           SC_MODULE_MOE | SC_MODULE_LAYERNORM};
    const sc_shard shard = {.microbatch = 1, .tp = 2, .cp = 2, .ep = 8};
    sc_model *model = model_of("deepseek-v3");
    sc_hardware hardware = gpu;
    hardware.factors = sc_factors_usual();
    sc_links *links = links_of(NULL, &hardware);
    uint64_t seed = 1;
    for (int f = 0; f < SC_COUNT(frameworks); f++) {
        const sc_cost_sources sources = {
            .model = model,
            .job = {.seq_len = 4096, .precision = SC_BF16, .framework = frameworks[f]},
            .hardware = &hardware,
            .links = links,
            .gpus_per_node = 8};
        sc_costs *used = sc_costs_create(&sources);
        for (int i = 0; i < VARIANTS; i++) {
            const sc_variant variant = {
                .cp_kind = SC_CP_RING + sc_random_below(&seed, 3),
                .dispatcher = SC_DISPATCH_ALLTOALL + sc_random_below(&seed, 4),
                .tp_overlap = SC_SWITCH_NO + sc_random_below(&seed, 2),
                .ep_overlap = SC_SWITCH_NO + sc_random_below(&seed, 2),
                .recompute_modules = modules[sc_random_below(&seed, SC_COUNT(modules))],
                .etp = 1 + (int)sc_random_below(&seed, 2)};
            sc_costs *fresh = sc_costs_create(&sources);
            const sc_shard_cost *a = sc_costs_of_variant(used, shard, variant, GPUS),
                                *b = sc_costs_of_variant(fresh, shard, variant, GPUS);
            assert_true(a->coverage == SC_COVERED && b->coverage == SC_COVERED);
            for (int layer = 0; layer < used->n_layers; layer++)
                assert_same_layer(a->layers[layer], b->layers[layer]);
            sc_costs_free(fresh);
        }
        sc_costs_free(used);
    }
    sc_links_free(links);
    sc_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stated_links_are_rings_on_the_groups_tier_and_replace_all_else),
        cmocka_unit_test(a_measured_size_is_exact_and_others_lie_on_the_line),
        cmocka_unit_test(an_unmeasured_collective_is_a_ring_of_measured_sends),
        cmocka_unit_test(the_datasheet_gives_a_share_of_each_line_rate),
        cmocka_unit_test(an_unmeasured_network_is_labelled_and_doubted),
        cmocka_unit_test(the_datasheet_hides_a_share_of_the_shorter_and_no_source_nothing),
        cmocka_unit_test(measured_slowdowns_price_what_runs_side_by_side),
        cmocka_unit_test(
            a_microbatch_is_interpolated_between_its_nearest_neighbours_and_never_beyond),
        cmocka_unit_test(tensor_parallel_traffic_is_priced_on_the_tier_that_its_group_crosses),
        cmocka_unit_test(a_variants_price_does_not_depend_on_those_priced_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
