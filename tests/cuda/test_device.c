/* Opening a GPU, timing on it, and sizes beyond 32 bits. */
#include "base/alloc.h"
#include "kernels/conformance.h"
#include "kernels/meter.h"
#include "kernels/sample.h"
#include "kernels/values.h"
#include "tests/cuda/emulator/emulator.h"
#include "tests/cuda/gpu_rig.h"

static int forget_settings(void **state)
{
    (void)state;
    const char *const names[] = {"CUDA_VISIBLE_DEVICES",  "DOUBLE_SM",          "DOUBLE_GPUS",
                                 "DOUBLE_FAIL",           "DOUBLE_DRIVER",      "DOUBLE_MEMORY",
                                 "DOUBLE_CUDNN",          "DOUBLE_START_ERROR", "EMULATOR_ORDER",
                                 "DOUBLE_MULTIPROCESSORS"};
    for (int i = 0; i < SC_COUNT(names); i++)
        unsetenv(names[i]);
    return 0;
}

/* The mock's GPU n has a UUID that ends in n, a clock of 1000 + n MHz, and an energy counter
 * that starts at n + 1 MJ. */
static void assert_gets(const char *visible, int local_rank, int gpu_index, int number)
{
    sc_engine engine;
    sc_error err;
    setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    const sc_device_request request = {.local_rank = local_rank, .gpu_index = gpu_index};
    assert_ok(sc_engine_open(PLUGIN, &request, &engine, &err));
    assert_int_equal(strlen(engine.info.uuid), 40);
    assert_int_equal(engine.info.uuid[39] - '0', number);
    const sc_device_state state = engine.backend->device.state(engine.device);
    assert_near(state.clock_hz, 1e6 * (1000 + (visible[0] == 'M' ? 0 : number)), 0);
    assert_int_equal(state.throttle_reasons, 4);
    assert_near(engine.info.power_limit_w, 300, 0);
    sc_meter meter;
    double energy_j;
    if (visible[0] == 'M') {
        assert_refused(sc_meter_open(&engine, &meter, &err), "a MIG slice shares");
    } else {
        assert_ok(sc_meter_open(&engine, &meter, &err));
        assert_ok(sc_meter_read(&meter, &energy_j, &err));
        assert_near(energy_j, 1e6 * (number + 1), 0.01);
    }
    sc_meter_close(&meter);
    close_gpu(&engine);
}

TEST(a_rank_gets_its_gpu_under_every_binding)
{
    assert_gets("0,1,2,3,4,5,6,7", 3, -1, 3); /* mpirun, or --gpu-bind=none */
    assert_gets("5", 3, -1, 5);               /* --gpus-per-task=1 */
    assert_gets("4,5,6,7", 1, -1, 5);         /* --gpu-bind=closest */
    assert_gets("3,1", 1, -1, 1);
    assert_gets("3,1", 1, 0, 3);
    assert_gets("GPU-abababab-abab-abab-abab-ababababab06", 2, -1, 6);
    assert_gets("MIG-cdcdcdcd-cdcd-cdcd-cdcd-cdcdcdcdcd02", 2, -1, 2);
}

static void assert_cannot_open(const char *variable, const char *value, const char *words)
{
    sc_engine engine;
    sc_error err;
    setenv(variable, value, 1);
    assert_refused(try_gpu(PLUGIN, &engine, &err), words);
    close_gpu(&engine);
    unsetenv(variable);
}

TEST(what_is_missing_is_named)
{
    assert_cannot_open("DOUBLE_DRIVER", "0", "no working NVIDIA driver");
    assert_cannot_open("DOUBLE_DRIVER", "11080", "the NVIDIA driver supports CUDA 11.8");
    assert_cannot_open("DOUBLE_GPUS", "0", "sees no GPU");
    assert_cannot_open("CUDA_VISIBLE_DEVICES", "", "CUDA_VISIBLE_DEVICES=''");
    assert_cannot_open("DOUBLE_SM", "61", "the mock GPU is sm_61");
}

/* Such a node has GPUs, so --device auto must not take it for one without. */
TEST(a_driver_that_cannot_start_fails_with_a_remedy)
{
    const char *const faults[][2] = {
        {"802", "nvidia-fabricmanager"}, {"803", "reboot"}, {"804", "cuda/compat"}};
    for (int i = 0; i < SC_COUNT(faults); i++) {
        sc_engine engine;
        sc_error err;
        setenv("DOUBLE_START_ERROR", faults[i][0], 1);
        assert_int_equal(try_gpu(PLUGIN, &engine, &err), SC_ERR_RUN);
        assert_non_null(strstr(err.message, faults[i][1]));
        close_gpu(&engine);
    }
}

TEST(fp8_needs_ada_or_newer)
{
    sc_error err;
    setenv("DOUBLE_SM", "86", 1);
    sc_engine engine = open_gpu(PLUGIN);
    assert_ok(engine.backend->device.check_precision(engine.device, SC_BF16, &err));
    assert_refused(engine.backend->device.check_precision(engine.device, SC_FP8, &err),
                   "the mock GPU is sm_86, and fp8 needs sm_89");
    close_gpu(&engine);
}

TEST(the_context_and_the_launch_are_measured_even_without_nvml)
{
    setenv("DOUBLE_FAIL", "nvmlInit_v2", 1);
    sc_engine engine = open_gpu(PLUGIN);
    assert_true(engine.info.synthetic);
    assert_int_equal(engine.info.context_bytes, DOUBLE_CONTEXT_BYTES);
    assert_near(engine.info.launch_s, DOUBLE_LAUNCH_S, 1e-6);
    assert_near(engine.info.power_limit_w, 0, 0);
    assert_near(engine.backend->device.state(engine.device).clock_hz, 0, 0);
    close_gpu(&engine);
}

/* y = op(x [, w]), with square matrices. */
static sc_work *square_work(sc_op op, int64_t side)
{
    sc_work *work = sc_work_create(1, 1, SC_FP32);
    sc_tensor tensor = {.rows = side, .cols = side, .dtype = SC_BF16};
    work->output = op.out[0] = sc_work_add_tensor(work, tensor);
    for (int i = 0; i <= (op.kind == SC_OP_LINEAR); i++) {
        tensor.role = i ? SC_PARAMETER : SC_INPUT;
        op.in[i] = sc_work_whole(work, sc_work_add_tensor(work, tensor));
    }
    sc_work_add_op(work, op);
    return work;
}

static sc_sample sample_of(sc_engine *engine, sc_op op, int64_t side)
{
    sc_work *work = square_work(op, side);
    const sc_sampling sampling = sc_sampling_default();
    sc_sample sample;
    sc_error err;
    assert_ok(sc_sample_work(engine, work, &sampling, &sample, &err));
    sc_work_free(work);
    return sample;
}

/* The two passes of a map both start from x, and fit in the mock's cache. */
TEST(a_pass_finds_nothing_in_the_cache)
{
    sc_engine engine = open_gpu(PLUGIN);
    const sc_sample sample = sample_of(&engine, (sc_op){.kind = SC_OP_MAP}, 2048);
    const double each_s = 2.0 * 2048 * 2048 / DOUBLE_MEMORY_RATE;
    assert_near(sample.passes[SC_FORWARD].median_s, DOUBLE_LAUNCH_S + 2 * each_s, 1e-6);
    assert_near(sample.passes[SC_INPUT_GRAD].median_s, DOUBLE_LAUNCH_S + 3 * each_s, 1e-6);
    close_gpu(&engine);
}

TEST(the_gpu_works_for_three_seconds_before_it_is_timed)
{
    sc_engine engine = open_gpu(PLUGIN);
    const double before_s = double_gpu_power.now_s;
    sample_of(&engine, (sc_op){.kind = SC_OP_LINEAR}, 8192);
    assert_near(double_gpu_power.now_s - before_s, 3.15, 0.04);
    close_gpu(&engine);
}

TEST(fp8_casts_activations_for_each_microbatch_and_weights_once)
{
    sc_engine engine = open_gpu(PLUGIN);
    const double n = 8192, gemm_s = DOUBLE_LAUNCH_S + 2 * n * n * n / (2 * DOUBLE_FLOPS);
    const double cast_s = DOUBLE_LAUNCH_S + (2 + 1 + 1) * n * n / DOUBLE_MEMORY_RATE;
    const sc_sample fp8 = sample_of(&engine, (sc_op){.kind = SC_OP_LINEAR, .fp8 = true}, 8192);
    assert_near(fp8.passes[SC_FORWARD].median_s, cast_s + gemm_s, 1e-5);
    assert_near(fp8.passes[SC_INPUT_GRAD].median_s, cast_s + gemm_s, 1e-5);
    assert_near(fp8.passes[SC_WEIGHT_GRAD].median_s, gemm_s, 1e-5);

    /* The weights both ways, the transposes of x and dy, and one cast in the workspace. */
    const sc_sample bf16 = sample_of(&engine, (sc_op){.kind = SC_OP_LINEAR}, 8192);
    assert_near(fp8.peak_bytes - bf16.peak_bytes, 5 * n * n, 1e-5);
    close_gpu(&engine);
}

#ifdef SC_HAVE_CUDNN
/* The case with a window, over two sequences of that many tokens. */
static bool is_fused(int tokens, bool causal, int window)
{
    sc_engine engine = open_gpu(PLUGIN);
    sc_work *work = case_named("attention, grouped with a window", SC_BF16);
    for (sc_tensor *t = work->tensors + 1; t < work->tensors + work->n_tensors; t++)
        t->rows = t->rows / work->seq_len * tokens;
    work->ops[0].causal = causal;
    work->ops[0].window = window;
    sc_program *program;
    sc_error err;
    assert_ok(sc_program_create(&engine, work, (sc_program_options){0}, &program, &err));
    const bool fused = !sc_program_fallback(program);
    sc_program_free(program);
    sc_work_free(work);
    close_gpu(&engine);
    return fused;
}

TEST(the_oldest_cudnn_fuses_every_mask_and_an_older_one_is_refused)
{
    assert_cannot_open("DOUBLE_CUDNN", "91500", "cuDNN 9.15.0 is too old");
    setenv("DOUBLE_CUDNN", "91501", 1);
    assert_true(is_fused(128, true, 0) && is_fused(128, true, 9));
    assert_true(is_fused(197, false, 0) && is_fused(2048, false, 9));
}
#endif

/* In bf16 the work takes 14 bytes an element, and fp8's copies 5 more. */
TEST(running_out_of_memory_is_a_result_and_leaves_nothing_behind)
{
    setenv("DOUBLE_MEMORY", "4.9e9", 1);
    sc_engine engine = open_gpu(PLUGIN);
    const long handles = doubles.handles;
    assert_true(sample_of(&engine, (sc_op){.kind = SC_OP_LINEAR}, 32768).out_of_memory);
    assert_true(
        sample_of(&engine, (sc_op){.kind = SC_OP_LINEAR, .fp8 = true}, 16384).out_of_memory);
    assert_int_equal(doubles.handles, handles);
    assert_false(sample_of(&engine, (sc_op){.kind = SC_OP_LINEAR}, 16384).out_of_memory);
    close_gpu(&engine);
}

/* An even spread over [-1, 1) has a mean of 0 and a variance of 1/3. */
TEST(operands_are_varied_and_seldom_zero)
{
    enum { COUNT = 100000 };
    static uint16_t bits[COUNT];
    sc_engine engine = open_gpu(PLUGIN);
    const sc_device_api *api = &engine.backend->device;
    sc_error err;
    void *buffer;
    assert_ok(api->allocate(engine.device, sizeof bits, &buffer, &err));
    assert_ok(api->fill(engine.device, buffer, COUNT, SC_BF16, -1, 1, 5, &err));
    assert_ok(api->download(engine.device, bits, buffer, sizeof bits, &err));
    double sum = 0, squares = 0, neighbours = 0, zeros = 0;
    for (int i = 0; i < COUNT; i++) {
        const double x = sc_value_load(bits, i, SC_BF16);
        sum += x;
        squares += x * x;
        neighbours += x * sc_value_load(bits, (i + 1) % COUNT, SC_BF16);
        zeros += x == 0;
    }
    assert_true(fabs(sum) < 0.01 * COUNT && fabs(neighbours) < 0.01 * COUNT && zeros < 10);
    assert_near(squares / COUNT, 1.0 / 3, 0.02);
    api->release(engine.device, buffer);
    close_gpu(&engine);
}

/* Only the pages that are touched exist. Equal logits give a loss of log V, and a gradient of
 * 1 / V, less 1 at the label. */
TEST(rows_beyond_2_to_the_32_elements_are_reached)
{
    enum { V = 64, LABEL = 5 };
    const int64_t stride = (INT64_C(1) << 32) + 2 * V, backed = doubles.backed_bytes;
    sc_engine engine = open_gpu(PLUGIN);
    doubles.backed_bytes = INT64_MAX;
    float *logits = double_allocate((stride + 2 * V) * sizeof *logits, ON_DEVICE);
    float *small = double_allocate(6 * sizeof *small, ON_DEVICE);
    int64_t *labels = double_allocate(2 * sizeof *labels, ON_DEVICE);
    doubles.backed_bytes = backed;
    labels[0] = labels[1] = LABEL;
    small[2] = small[3] = 1;
    for (int i = 0; i < V; i++)
        logits[stride + i] = 3;

    const sc_call call = {.op = {.kind = SC_OP_CROSS_ENTROPY},
                          .in = {{logits, logits + V, .rows = 2, .cols = V, .stride = stride},
                                 {labels, .rows = 2, .cols = 1, .stride = 1, .dtype = SC_INDEX}},
                          .out = {{small, small + 2, .rows = 2, .cols = 1, .stride = 1},
                                  {small + 4, .rows = 2, .cols = 1, .stride = 1}}};
    const sc_device_api *api = &engine.backend->device;
    sc_kernel *kernel;
    sc_error err;
    assert_ok(api->prepare(engine.device, &call, &kernel, &(sc_kernel_needs){0}, &err));
    assert_ok(api->launch(engine.device, kernel, SC_FORWARD, NULL, &err));
    assert_ok(api->launch(engine.device, kernel, SC_INPUT_GRAD, NULL, &err));
    assert_near(small[5], 3 + log(V), 1e-6);
    assert_near(logits[stride + V + LABEL], 1.0 / V - 1, 1e-6);
    api->discard(engine.device, kernel);
    double_free(logits, ON_DEVICE);
    double_free(small, ON_DEVICE);
    double_free(labels, ON_DEVICE);
    close_gpu(&engine);
}

/* Llama 3's logits for 3 x 8,192 tokens, which an elementwise kernel takes as one long row. */
TEST(a_cast_reaches_the_last_of_3_152_019_456_logits)
{
    enum { ROWS = 3 * 8192, V = 128256 };
    const int64_t count = INT64_C(3152019456), backed = doubles.backed_bytes;
    sc_engine engine = open_gpu(PLUGIN);
    doubles.backed_bytes = INT64_MAX;
    uint16_t *from = double_allocate(count * sizeof *from, ON_DEVICE);
    float *to = double_allocate(count * sizeof *to, ON_DEVICE);
    doubles.backed_bytes = backed;
    sc_value_store(from, count - 1, SC_BF16, 3);

    const sc_call call = {.op = {.kind = SC_OP_COPY},
                          .in = {{from, .rows = ROWS, .cols = V, .stride = V, .dtype = SC_BF16}},
                          .out = {{to, .rows = ROWS, .cols = V, .stride = V}}};
    const sc_device_api *api = &engine.backend->device;
    sc_kernel *kernel;
    sc_error err;
    setenv("EMULATOR_ORDER", "last", 1);
    assert_ok(api->prepare(engine.device, &call, &kernel, &(sc_kernel_needs){0}, &err));
    assert_ok(api->launch(engine.device, kernel, SC_FORWARD, NULL, &err));
    assert_near(to[count - 1], 3, 0);
    api->discard(engine.device, kernel);
    double_free(from, ON_DEVICE);
    double_free(to, ON_DEVICE);
    close_gpu(&engine);
}

static double first_master_weight(sc_program *program, const sc_work *work, double *values)
{
    sc_error err;
    assert_ok(sc_program_read(program, work->ops[0].in[1].tensor, false, values, &err));
    return values[0];
}

TEST(an_overflow_anywhere_skips_an_fp16_step)
{
    enum { COUNT = 10000 };
    static double values[COUNT];
    sc_engine engine = open_gpu(PLUGIN);
    sc_error err;
    for (sc_optimizer optimizer = SC_ADAMW; optimizer <= SC_LAMB; optimizer++) {
        sc_work *work =
            sc_work_create_update(&(sc_job){.precision = SC_FP16, .optimizer = optimizer}, COUNT);
        sc_program *program;
        assert_ok(sc_program_create(&engine, work, (sc_program_options){0}, &program, &err));
        const double before = first_master_weight(program, work, values);
        for (int finite = 0; finite < 2; finite++) {
            values[COUNT - 1] = finite ? 1 : INFINITY;
            assert_ok(sc_program_write(program, work->ops[0].in[0].tensor, true, values, &err));
            assert_ok(sc_program_launch(program, SC_UPDATE, &err));
            assert_int_equal(first_master_weight(program, work, values) != before, finite);
        }
        sc_program_free(program);
        sc_work_free(work);
    }
    close_gpu(&engine);
}

TEST(the_embedding_adds_four_floats_at_a_time_from_sm_90_on)
{
    for (int vectors = 0; vectors < 2; vectors++) {
        setenv("DOUBLE_SM", vectors ? "90" : "80", 1);
        sc_engine engine = open_gpu(PLUGIN);
        sc_work *work = case_named("embedding", SC_BF16);
        const sc_tensor *y = &work->tensors[work->output];
        sc_error err;
        emulator_atomics = 0;
        assert_ok(sc_conformance_compare(&engine, work, &(sc_agreement){0}, &err));
        assert_int_equal(emulator_atomics, y->rows * y->cols / (vectors ? 4 : 1));
        sc_work_free(work);
        close_gpu(&engine);
    }
}

/* Four thread groups take two rows each, and the dx of a thread group's first row is written over
 * the x of its second. With dy = 1 and a mean of 0, dgain sums x: only a thread group that has
 * fetched its second row before it finishes the first still finds the 1 that was there. */
TEST(layernorms_backward_pass_fetches_a_row_ahead)
{
    enum { GROUPS = 4, ROWS = 2 * GROUPS, WIDTH = 2048, ALL = ROWS * WIDTH };
    setenv("DOUBLE_MULTIPROCESSORS", "1", 1);
    sc_engine engine = open_gpu(PLUGIN);
    float *ones = double_allocate(3 * ALL * sizeof *ones, ON_DEVICE), *dy = ones + 2 * ALL;
    float *zeros = double_allocate(2 * WIDTH * sizeof *zeros, ON_DEVICE), *dgain = zeros + WIDTH;
    for (int i = 0; i < 3 * ALL; i++)
        ones[i] = 1;
    memset(zeros, 0, 2 * WIDTH * sizeof *zeros);
    const sc_call call = {
        .op = {.kind = SC_OP_LAYERNORM, .heads = 1},
        .in = {{ones, ones + GROUPS * WIDTH, .rows = ROWS, .cols = WIDTH, .stride = WIDTH},
               {dy, dgain, .rows = 1, .cols = WIDTH, .stride = WIDTH, .accumulate = true}},
        .out = {{dy, dy, .rows = ROWS, .cols = WIDTH, .stride = WIDTH},
                {zeros, .rows = ROWS, .cols = 1, .stride = 1},
                {dy, .rows = ROWS, .cols = 1, .stride = 1}}};
    const sc_device_api *api = &engine.backend->device;
    sc_kernel *kernel;
    sc_kernel_needs needs;
    sc_error err;
    assert_ok(api->prepare(engine.device, &call, &kernel, &needs, &err));
    assert_int_equal(needs.workspace_bytes, GROUPS * WIDTH * sizeof(float));
    void *workspace = double_allocate(needs.workspace_bytes, ON_DEVICE);
    assert_ok(api->launch(engine.device, kernel, SC_INPUT_GRAD, workspace, &err));
    assert_near(dgain[WIDTH - 1], ROWS, 0);
    api->discard(engine.device, kernel);
    double_free(workspace, ON_DEVICE);
    double_free(zeros, ON_DEVICE);
    double_free(ones, ON_DEVICE);
    close_gpu(&engine);
}

#define CASE(name) cmocka_unit_test_teardown(name, forget_settings)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_rank_gets_its_gpu_under_every_binding),
        CASE(what_is_missing_is_named),
        CASE(a_driver_that_cannot_start_fails_with_a_remedy),
        CASE(fp8_needs_ada_or_newer),
        CASE(the_context_and_the_launch_are_measured_even_without_nvml),
        CASE(a_pass_finds_nothing_in_the_cache),
        CASE(the_gpu_works_for_three_seconds_before_it_is_timed),
        CASE(fp8_casts_activations_for_each_microbatch_and_weights_once),
#ifdef SC_HAVE_CUDNN
        CASE(the_oldest_cudnn_fuses_every_mask_and_an_older_one_is_refused),
#endif
        CASE(running_out_of_memory_is_a_result_and_leaves_nothing_behind),
        CASE(operands_are_varied_and_seldom_zero),
        CASE(rows_beyond_2_to_the_32_elements_are_reached),
        CASE(a_cast_reaches_the_last_of_3_152_019_456_logits),
        CASE(an_overflow_anywhere_skips_an_fp16_step),
        CASE(the_embedding_adds_four_floats_at_a_time_from_sm_90_on),
        CASE(layernorms_backward_pass_fetches_a_row_ahead),
    };
    return cmocka_run_group_tests(tests, forget_settings, NULL);
}
