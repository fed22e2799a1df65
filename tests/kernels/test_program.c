/* Programs: their shared buffers, the values that they run on, and running out of memory. */
#include "base/alloc.h"
#include "base/hash.h"
#include "framework/framework.h"
#include "io/model_file.h"
#include "kernels/arena.h"
#include "kernels/cases.h"
#include "kernels/sample.h"
#include "kernels/values.h"
#include "model/lower.h"
#include "model/traits.h"
#include "tests/kernels/rig.h"
#include "tests/kernels/tiny_models.h"
#include "tests/testing.h"

static sc_work *lower(const char *definition, int layer, sc_job job)
{
    sc_error err;
    sc_model *model;
    sc_work *work = NULL;
    assert_ok(sc_model_parse("tiny", definition, &model, &err));
    if (layer < model->n_layers)
        assert_ok(sc_lower(model, layer, &job, (sc_shard){2, 1, 1, 1}, &work, &err));
    sc_model_free(model);
    return work;
}

static void copy(rig *to, int to_tensor, rig *from, int from_tensor, bool gradient)
{
    double *values = rig_read(from, from_tensor, gradient);
    rig_write(to, to_tensor, gradient, values);
    free(values);
}

static void assert_equal(rig *a, int a_tensor, rig *b, int b_tensor, bool gradient,
                         double tolerance)
{
    double *x = rig_read(a, a_tensor, gradient), *y = rig_read(b, b_tensor, gradient);
    for (int64_t i = 0; i < rig_count(a, a_tensor); i++)
        assert_that(fabs(x[i] - y[i]) <= tolerance, "tensor %d has %g and %g", a_tensor, x[i],
                    y[i]);
    free(y);
    free(x);
}

static void assert_same_gradients(rig *a, rig *b, sc_role role)
{
    for (int t = 1; t < a->work->n_tensors; t++)
        if (a->work->tensors[t].role == role && sc_program_holds(a->program, t, GRADIENT))
            assert_equal(a, t, b, t, GRADIENT, 1e-5);
}

/* Gives `to` all that `from` starts with. */
static void copy_operands(rig *to, rig *from)
{
    const sc_work *work = from->work;
    for (int t = 1; t < work->n_tensors; t++) {
        if (work->tensors[t].role != SC_ACTIVATION)
            copy(to, t, from, t, VALUE);
        if (t == work->output ||
            (work->tensors[t].role == SC_PARAMETER && sc_program_holds(to->program, t, GRADIENT)))
            copy(to, t, from, t, GRADIENT);
    }
    for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++)
        if (op->kind == SC_OP_REMOTE) {
            copy(to, op->out[0], from, op->out[0], VALUE);
            copy(to, op->in[0].tensor, from, op->in[0].tensor, GRADIENT);
        }
}

static void compare_with_own_buffers(const char *definition, int layer, sc_job job)
{
    rig *shared = rig_create(lower(definition, layer, job), false);
    rig *apart = rig_create(lower(definition, layer, job), true);
    copy_operands(shared, apart);
    for (int i = 0; i < 6; i++) {
        const sc_pass pass = i % 3;
        rig_run(shared, pass);
        rig_run(apart, pass);
        if (pass == SC_FORWARD)
            assert_equal(shared, shared->work->output, apart, apart->work->output, VALUE, 1e-5);
        else
            assert_same_gradients(shared, apart, pass == SC_INPUT_GRAD ? SC_INPUT : SC_PARAMETER);
    }
    rig_free(apart);
    rig_free(shared);
}

TEST(sharing_buffers_changes_no_result)
{
    const sc_job jobs[] = {
        {.seq_len = 4}, {.seq_len = 4, .framework = &sc_pytorch.traits, .attention = SC_STANDARD}};
    for (int i = 0; i < 2 * SC_COUNT(tiny_models); i++) {
        sc_work *work;
        for (int layer = 0; (work = lower(tiny_models[i / 2], layer, jobs[i % 2])); layer++) {
            sc_work_free(work);
            compare_with_own_buffers(tiny_models[i / 2], layer, jobs[i % 2]);
        }
    }
}

static void spoil_unread_operands(rig *r, sc_pass pass)
{
    const sc_op *op = r->work->ops;
    for (int i = 0; i < SC_N_OPERANDS; i++) {
        const int t = sc_op_operand(op, i);
        if (t && !(sc_op_reads(op, pass) & 1U << i) && sc_dtype_is_float(r->work->tensors[t].dtype))
            rig_fill(r, t, VALUE, 1e6);
    }
}

TEST(backward_passes_read_only_what_is_saved_for_them)
{
    for (int i = 0; i < 2 * sc_case_count(); i++) {
        const sc_pass pass = i % 2 ? SC_WEIGHT_GRAD : SC_INPUT_GRAD;
        rig *spoilt = rig_create(sc_case_create(i / 2, SC_FP32, false), true);
        rig *whole = rig_create(sc_case_create(i / 2, SC_FP32, false), true);
        rig_run(spoilt, SC_FORWARD);
        rig_run(whole, SC_FORWARD);
        spoil_unread_operands(spoilt, pass);
        rig_run(spoilt, pass);
        rig_run(whole, pass);
        assert_same_gradients(spoilt, whole, SC_INPUT);
        assert_same_gradients(spoilt, whole, SC_PARAMETER);
        rig_free(whole);
        rig_free(spoilt);
    }
}

/* GPT-2, GPT-NeoX: modules whose weights come in the same order either way. */
TEST(fused_and_pytorch_blocks_compute_the_same)
{
    const char *const models[] = {TINY("gpt2", ""), TINY("gpt_neox", "")};
    for (int i = 0; i < SC_COUNT(models); i++) {
        const sc_job job = {
            .seq_len = 8, .framework = &sc_pytorch.traits, .attention = SC_STANDARD};
        rig *fused = rig_create(lower(models[i], 1, (sc_job){.seq_len = 8}), true);
        rig *unfused = rig_create(lower(models[i], 1, job), true);
        for (int from = 1, to = 1; from < fused->work->n_tensors; from++)
            if (fused->work->tensors[from].role != SC_ACTIVATION) {
                while (unfused->work->tensors[to].role == SC_ACTIVATION)
                    to++;
                copy(unfused, to++, fused, from, VALUE);
            }
        rig_run(fused, SC_FORWARD);
        rig_run(unfused, SC_FORWARD);
        assert_equal(fused, fused->work->output, unfused, unfused->work->output, VALUE, 1e-5);
        rig_free(unfused);
        rig_free(fused);
    }
}

static void assert_lively(rig *r, int tensor, bool gradient)
{
    double *x = rig_read(r, tensor, gradient);
    int64_t tiny = 0, repeated = 0;
    for (int64_t i = 0; i < rig_count(r, tensor); i++) {
        assert_that(fabs(x[i]) < 1e4, "tensor %d holds %g", tensor, x[i]);
        tiny += fabs(x[i]) < 1e-12;
        repeated += i > 0 && x[i] == x[i - 1];
    }
    assert_that(100 * (tiny + repeated) <= rig_count(r, tensor),
                "tensor %d has %d zeros and %d repeats", tensor, (int)tiny, (int)repeated);
    free(x);
}

/* Zeros make a GPU's GEMMs faster than training's, and denormal numbers a CPU's slower. */
TEST(operands_stay_finite_and_varied_to_the_last_iteration)
{
    for (int i = 0; i < 6; i++) {
        const sc_job job = {.seq_len = 256, .framework = i % 2 ? &sc_pytorch.traits : NULL};
        rig *r = rig_create(
            i < 4 ? lower(tiny_models[i / 2], 1, job) : sc_work_create_update(&job, 1000), true);
        for (int pass = 0; pass < 20 * SC_N_PASSES; pass++)
            rig_run(r, pass % SC_N_PASSES);
        for (const sc_op *op = r->work->ops; op < r->work->ops + r->work->n_ops; op++) {
            for (int in = 0; op->kind == SC_OP_UPDATE && in < SC_MAX_INPUTS; in++)
                if (op->in[in].tensor)
                    assert_lively(r, op->in[in].tensor, VALUE);
            if (op->kind == SC_OP_LINEAR) {
                assert_lively(r, op->in[0].tensor, VALUE);
                assert_lively(r, op->in[1].tensor, VALUE);
                assert_lively(r, op->out[0], GRADIENT);
            }
        }
        rig_free(r);
    }
}

TEST(buffers_that_live_together_never_overlap)
{
    uint64_t seed = 1;
    sc_slot slots[12];
    for (int trial = 0; trial < 500; trial++) {
        for (int i = 0; i < SC_COUNT(slots); i++) {
            const int first = (int)sc_random_below(&seed, 10);
            slots[i] = (sc_slot){.bytes = 1 + sc_random_below(&seed, 100),
                                 .life = {first, first + (int)sc_random_below(&seed, 4)}};
        }
        const int64_t size = sc_arena_lay_out(slots, SC_COUNT(slots), 16);
        for (const sc_slot *a = slots; a < slots + SC_COUNT(slots); a++) {
            assert_true(a->offset % 16 == 0 && a->offset + a->bytes <= size);
            for (const sc_slot *b = slots; b < a; b++)
                assert_true(a->life.last < b->life.first || b->life.last < a->life.first ||
                            a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset);
        }
    }
    sc_slot in_turn[] = {{.bytes = 64, .life = {0, 1}}, {.bytes = 48, .life = {2, 3}}};
    assert_int_equal(sc_arena_lay_out(in_turn, 2, 16), 64);
}

TEST(running_out_of_memory_is_a_result)
{
    sc_error err;
    sc_sample sample;
    sc_sampling sampling = sc_sampling_default();
    sampling.max_samples = 3;
    rig *r = rig_create(sc_case_create(0, SC_FP32, false), false);
    /* 2 sequences x 4 heads x (2^20)^2 scores of 4 bytes are 32 TiB. */
    sc_work *huge =
        lower(tiny_models[1], 1, (sc_job){.seq_len = 1 << 20, .attention = SC_STANDARD});
    assert_ok(sc_sample_work(&r->engine, huge, &sampling, &sample, &err));
    assert_true(sample.out_of_memory);
    assert_ok(sc_sample_work(&r->engine, r->work, &sampling, &sample, &err));
    assert_false(sample.out_of_memory);
    assert_int_equal(sample.passes[SC_FORWARD].samples, 3);
    sc_work_free(huge);
    rig_free(r);
}

/* IEEE 754's binary16, and bfloat16 as the top half of a float. */
TEST(sixteen_bit_values_round_to_the_nearest)
{
    const struct {
        double value;
        sc_dtype dtype;
        uint16_t bits;
    } known[] = {{1, SC_FP16, 0x3c00},           {65504, SC_FP16, 0x7bff},
                 {65520, SC_FP16, 0x7c00},       {0x1p-24, SC_FP16, 0x0001},
                 {1 + 0x1p-11, SC_FP16, 0x3c00}, {1 + 0x3p-11, SC_FP16, 0x3c02},
                 {-2, SC_BF16, 0xc000},          {M_PI, SC_BF16, 0x4049}};
    uint16_t bits;
    for (int i = 0; i < SC_COUNT(known); i++) {
        sc_value_store(&bits, 0, known[i].dtype, known[i].value);
        assert_int_equal(bits, known[i].bits);
    }
    for (sc_dtype dtype = SC_FP16; dtype <= SC_BF16; dtype++)
        for (uint16_t finite = 0; finite < 0x7c00; finite++) {
            sc_value_store(&bits, 0, dtype, sc_value_load(&finite, 0, dtype));
            assert_int_equal(bits, finite);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sharing_buffers_changes_no_result),
        cmocka_unit_test(backward_passes_read_only_what_is_saved_for_them),
        cmocka_unit_test(fused_and_pytorch_blocks_compute_the_same),
        cmocka_unit_test(operands_stay_finite_and_varied_to_the_last_iteration),
        cmocka_unit_test(buffers_that_live_together_never_overlap),
        cmocka_unit_test(running_out_of_memory_is_a_result),
        cmocka_unit_test(sixteen_bit_values_round_to_the_nearest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
