/* Parameters, FLOPs and bytes against closed forms. Most are figures that other tools got wrong. */
#include "base/alloc.h"
#include "framework/framework.h"
#include "io/embedded.h"
#include "model/traits.h"
#include "model/transformer.h"
#include "tests/models/models.h"

static const sc_job bf16 = {.seq_len = 8192, .precision = SC_BF16};

static double forward_flops(const char *source, int cutpoint, sc_job job)
{
    sc_work *work = work_of(source, cutpoint, job, WHOLE);
    const double flops = sc_work_flops(work, SC_FORWARD);
    sc_work_free(work);
    return flops;
}

/* As transformers counts the published configs; GPT-3's is 12 L H^2 + 13 L H + (V + S + 2) H. */
TEST(built_in_models_have_their_published_sizes)
{
    const struct {
        const char *name;
        int64_t parameters;
    } known[] = {{"bert-base", 109514298},
                 {"deepseek-v3", 671026404352},
                 {"deepseek-v3.2", 671877929216},
                 {"deepseek-v4-flash", 284332230231},
                 {"gemma-4-26b-a4b", 25233141760},
                 {"glm-4.5-air", 106852245504},
                 {"glm-5", 743911199232},
                 {"gpt-oss-120b", 116829156672},
                 {"gpt-oss-20b", 20914757184},
                 {"kimi-k2", 1026408209408},
                 {"llama-4-scout", 107769861120},
                 {"minimax-m2", 228689748992},
                 {"nemotron-3-nano-30b-a3b", 31577937344},
                 {"qwen3-next-80b-a3b", 79674391296},
                 {"qwen3-vl-4b", 4022468096},
                 {"qwen3.5-27b", 26895998464},
                 {"qwen3.5-35b-a3b", 34660610688},
                 {"gemma-2-9b", 9241705984},
                 {"gpt-3-175b", 174604259328},
                 {"gpt2", 124439808},
                 {"gpt2-xl", 1557611200},
                 {"llama-2-7b", 6738415616},
                 {"llama-3-70b", 70553706496},
                 {"llama-3-8b", 8030261248},
                 {"llama-3.1-405b", 405853388800},
                 {"llama-3.1-70b", 70553706496},
                 {"llama-3.1-8b", 8030261248},
                 {"llama-3.2-1b", 1235814400},
                 {"mistral-7b", 7241732096},
                 {"mixtral-8x7b", 46702792704},
                 {"qwen3-235b-a22b", 235093634560},
                 {"qwen3-30b-a3b", 30532122624},
                 {"qwen3-4b", 4022468096},
                 {"qwen3-8b", 8190735360}};
    for (int i = 0; i < SC_COUNT(known); i++)
        assert_int_equal(size_of(known[i].name).parameters, known[i].parameters);
    assert_null(sc_embedded_models[SC_COUNT(known)].name);
}

TEST(a_stated_head_size_is_not_derived)
{
    /* Qwen3-4B's heads have 128 values, not 2560 / 32. The rest is its MLP and two norms. */
    assert_int_equal(footprint_of("qwen3-4b", 1, bf16, WHOLE).parameters,
                     26214656 + 3 * 2560 * 9728 + 2 * 2560);
}

TEST(tying_changes_parameters_and_not_flops)
{
    const char *untied = JSON({
        "model_type" : "qwen3",
        "hidden_size" : 2560,
        "num_hidden_layers" : 36,
        "num_key_value_heads" : 8,
        "intermediate_size" : 9728,
        "tie_word_embeddings" : false
    });
    assert_int_equal(size_of(untied).parameters - size_of("qwen3-4b").parameters, 388956160);
    assert_near(forward_flops("qwen3-4b", -1, bf16), 2.0 * 8192 * 388956160, 0);
    for (int cutpoint = -1; cutpoint <= 1; cutpoint++)
        assert_near(forward_flops(untied, cutpoint, bf16),
                    forward_flops("qwen3-4b", cutpoint, bf16), 0);
    assert_int_equal(footprint_of("qwen3-4b", 0, bf16, WHOLE).parameters, 388956160);
    assert_int_equal(footprint_of("qwen3-4b", -1, bf16, WHOLE).parameters, 388956160 + 2560);
    assert_int_equal(footprint_of("qwen3-4b", -1, bf16, WHOLE).tied_parameters, 388956160);
}

TEST(a_token_meets_only_some_experts)
{
    assert_int_equal(size_of("qwen3-30b-a3b").parameters, 30532122624);
    assert_int_equal(size_of("qwen3-30b-a3b").active_parameters, 3353032704);
    assert_int_equal(size_of("llama-3-8b").active_parameters, 8030261248);
}

TEST(flops_follow_the_mlps_own_width_and_the_causal_mask)
{
    const double mlp = 352321536, projections = 2.0 * 4096 * (2 * 4096 + 2 * 1024);
    const double all_keys = 4.0 * 8192 * 4096;
    sc_job job = bf16;
    assert_near(forward_flops("llama-3-8b", 1, job), 8192 * (mlp + projections + all_keys / 2), 0);
    job.attention = SC_STANDARD;
    assert_near(forward_flops("llama-3-8b", 1, job), 8192 * (mlp + projections + all_keys), 0);
}

TEST(backward_takes_twice_the_flops_of_forward)
{
    for (const sc_embedded *model = sc_embedded_models; model->name; model++)
        for (int cutpoint = -2; cutpoint < 0; cutpoint++) {
            sc_work *work = work_of(model->name, cutpoint, bf16, WHOLE);
            for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++)
                if (op->kind != SC_OP_INDEXER) /* Only its picks have gradients. */
                    assert_near(sc_op_flops(work, op, SC_INPUT_GRAD) +
                                    sc_op_flops(work, op, SC_WEIGHT_GRAD),
                                2 * sc_op_flops(work, op, SC_FORWARD), 1e-12);
            sc_work_free(work);
        }
}

/* Gemma 2 alternates a window of 4096 with full attention. Of a sequence of 8192, the window hides
 * a triangle of 4096^2 / 2 pairs from 16 heads of 256. */
TEST(a_window_saves_the_keys_that_it_hides)
{
    assert_near(forward_flops("gemma-2-9b", 2, bf16) - forward_flops("gemma-2-9b", 1, bf16),
                4096.0 * 4096 / 2 * 4 * 16 * 256, 1e-12);
}

/* Of 16,384 tokens, 4096 see half a window and the rest a whole one, however they are dealt out. */
TEST(a_ring_spares_no_keys_of_a_window)
{
    const sc_job job = {.seq_len = 16384, .precision = SC_BF16};
    const sc_shard half = {.microbatch = 1, .tp = 1, .cp = 2, .ep = 1};
    assert_near(2 * flops_of_kind("gemma-2-9b", 1, job, half, SC_OP_ATTENTION),
                (16384 - 4096 / 2.0) * 4096 * 4 * 16 * 256, 1e-3);
}

/* The masks that transformers 5.27 gives five blocks with max_window_layers at 3. */
TEST(each_qwen_has_its_own_rule_for_windows)
{
    const char *const cases[][2] = {
        {"qwen2", "---ww"}, {"qwen3", "---ww"}, {"qwen2_moe", "w-w--"}, {"qwen3_moe", "wwwww"}};
    for (int i = 0; i < SC_COUNT(cases); i++) {
        char *config = sc_format(JSON({
                                     "model_type" : "%s",
                                     "num_hidden_layers" : 5,
                                     "max_window_layers" : 3,
                                     "use_sliding_window" : true
                                 }),
                                 cases[i][0]);
        sc_model *model = model_of(config);
        for (int block = 0; block < 5; block++)
            assert_int_equal(model->transformer->windowed[block], cases[i][1][block] == 'w');
        sc_model_free(model);
        free(config);
    }
}

TEST(the_vision_towers_heads_are_not_the_text_models)
{
    sc_model *model = model_of(JSON({
        "model_type" : "llava",
        "vision_config" : {"num_attention_heads" : 16, "hidden_size" : 1024},
        "text_config" : {"model_type" : "llama", "num_attention_heads" : 64}
    }));
    assert_int_equal(sc_model_find_part(model, SC_PART_ATTENTION)->heads, 64);
    assert_non_null(strstr(model->notes.lines[0], "without the vision part"));
    sc_model_free(model);
}

TEST(expert_parallelism_divides_weights_and_not_rows)
{
    for (int ep = 1; ep <= 8; ep *= 8) {
        sc_work *work =
            work_of("qwen3-30b-a3b", 1, (sc_job){.seq_len = 4096}, (sc_shard){1, 1, 1, ep});
        int64_t rows = 0;
        for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++)
            if (op->groups == 128 / ep)
                rows += work->tensors[op->out[0]].rows;
        assert_int_equal(rows, 2 * 32768); /* into the experts and out of them */
        assert_int_equal(48 * sc_footprint_of(work).expert_parameters, 3623878656 * 8 / ep);
        sc_work_free(work);
    }
}

TEST(tensor_parallelism_leaves_norms_whole)
{
    assert_int_equal(footprint_of("llama-3-8b", 1, bf16, (sc_shard){1, 8, 1, 1}).parameters,
                     27271168);
}

/* Korthikanti et al. (2022), "Reducing activation recomputation in large transformer models", table
 * 2. They leave out the norms' statistics, two floats a token each. */
TEST(saved_bytes_follow_megatrons_formulas)
{
    const int64_t s = 2048, h = 12288, a = 96, t = 8, statistics = 16 * s;
    sc_job job = {
        .seq_len = (int)s, .precision = SC_FP16, .attention = SC_STANDARD, .dropout = 0.1};
    const int64_t scores = 5 * a * s * s;
    assert_int_equal(footprint_of("gpt-3-175b", 1, job, WHOLE).saved_bytes,
                     34 * s * h + scores + statistics);
    const sc_footprint split = footprint_of("gpt-3-175b", 1, job, (sc_shard){1, (int)t, 1, 1});
    assert_int_equal(split.saved_bytes, (34 * s * h + scores + statistics) / t);
    assert_int_equal(split.selective_bytes, scores / t);
    job.no_sequence_parallel = true;
    assert_int_equal(footprint_of("gpt-3-175b", 1, job, (sc_shard){1, (int)t, 1, 1}).saved_bytes,
                     10 * s * h + (24 * s * h + scores) / t + statistics);
}

/* With a microbatch of 3 they are 3,152,019,456 values, which no 32-bit int holds. */
TEST(logits_are_saved_in_fp32_and_counted_in_64_bits)
{
    /* For each token: the norm's input, its result and rstd; a label and a logsumexp. */
    const int64_t beside = 8192 * (2 * 4096 * 2 + 4 + 8 + 4);
    for (int microbatch = 1; microbatch <= 3; microbatch += 2) {
        const sc_footprint head =
            footprint_of("llama-3-8b", -1, bf16, (sc_shard){microbatch, 1, 1, 1});
        assert_int_equal(head.saved_bytes, microbatch * (4202692608 + beside));
        assert_true(head.working_bytes >= microbatch * 4202692608); /* their gradient */
    }
}

TEST(megatron_pads_the_vocabulary_once)
{
    const sc_job job = {.seq_len = 8192, .framework = &sc_megatron.traits};
    assert_int_equal(footprint_of("llama-3-8b", 0, job, (sc_shard){1, 4, 1, 1}).parameters,
                     128512 / 4 * 4096);
    assert_int_equal(footprint_of("llama-3-8b", 0, job, (sc_shard){1, 8, 1, 1}).parameters,
                     16128 * 4096);
    assert_int_equal(footprint_of("llama-3-8b", -1, job, (sc_shard){1, 8, 1, 1}).parameters,
                     16128 * 4096 + 4096);
}

TEST(shards_that_do_not_divide_are_refused)
{
    const struct {
        const char *model;
        sc_job job;
        sc_shard shard;
        const char *words;
    } cases[] = {
        {"llama-3-8b", {.seq_len = 12}, {1, 3, 1, 1}, "tp 3 does not divide the attention heads"},
        {"llama-3-8b", {.seq_len = 100}, {1, 2, 2, 1}, "cut a sequence into 8 pieces"},
        {"llama-3-8b", {.seq_len = 8, .attention = SC_STANDARD}, {1, 1, 2, 1}, "--attention flash"},
        {"mixtral-8x7b", {.seq_len = 8}, {1, 1, 1, 3}, "ep 3 does not divide the experts"},
        {"llama-3-8b",
         {.seq_len = 1 << 24, .attention = SC_STANDARD},
         {1 << 16, 1, 1, 1},
         "exceed"}};
    for (int i = 0; i < SC_COUNT(cases); i++) {
        sc_error err;
        sc_work *work;
        sc_model *model = model_of(cases[i].model);
        assert_refused(sc_lower(model, 1, &cases[i].job, cases[i].shard, &work, &err),
                       cases[i].words);
        assert_null(work);
        sc_model_free(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_in_models_have_their_published_sizes),
        cmocka_unit_test(a_stated_head_size_is_not_derived),
        cmocka_unit_test(tying_changes_parameters_and_not_flops),
        cmocka_unit_test(a_token_meets_only_some_experts),
        cmocka_unit_test(flops_follow_the_mlps_own_width_and_the_causal_mask),
        cmocka_unit_test(backward_takes_twice_the_flops_of_forward),
        cmocka_unit_test(a_window_saves_the_keys_that_it_hides),
        cmocka_unit_test(a_ring_spares_no_keys_of_a_window),
        cmocka_unit_test(each_qwen_has_its_own_rule_for_windows),
        cmocka_unit_test(the_vision_towers_heads_are_not_the_text_models),
        cmocka_unit_test(expert_parallelism_divides_weights_and_not_rows),
        cmocka_unit_test(tensor_parallelism_leaves_norms_whole),
        cmocka_unit_test(saved_bytes_follow_megatrons_formulas),
        cmocka_unit_test(logits_are_saved_in_fp32_and_counted_in_64_bits),
        cmocka_unit_test(megatron_pads_the_vocabulary_once),
        cmocka_unit_test(shards_that_do_not_divide_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
