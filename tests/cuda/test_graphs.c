/* The real cuDNN validates our attention graphs, picks an engine and compiles it, for a GPU that
 * it knows only from a description. Nothing is run. */
#include "base/text.h"
#include "kernels/cuda/cudnn/attention.h"
#include "tests/testing.h"

typedef struct {
    const char *name;
    int version, multiprocessors, shared_bytes, l2_bytes, clock_khz, memory_khz;
} gpu;

/* From NVIDIA's architecture white papers. */
static const gpu h100 = {"NVIDIA H100 80GB HBM3", 900, 132, 227 << 10, 50 << 20, 1980000, 2619000};
static const gpu a100 = {"NVIDIA A100-SXM4-80GB", 800, 108, 163 << 10, 40 << 20, 1410000, 1593000};

static cudnnBackendDescriptor_t describe(const gpu *g)
{
    char *json = sc_format(
        "{\"deviceName\":\"%s\",\"deviceVer\":%d,\"multiProcessorCount\":%d,"
        "\"maxSharedMemoryPerBlockOptin\":%d,\"l2CacheSize\":%d,\"smClockRateKHz\":%d,"
        "\"memClockRateKHz\":%d,\"driverVer\":%d,\"totalGlobalMem\":85000000000,"
        "\"cudaDeviceId\":0,\"pciDeviceId\":0,\"isTccDriver\":0,\"supportCoopLaunch\":1,"
        "\"warpSize\":32,\"maxGridSize\":[2147483647,65535,65535],\"maxBlockSize\":[1024,1024,64],"
        "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,\"maxCtasPerSM\":32,"
        "\"regsPerBlock\":65536,\"maxRegistersPerSM\":65536,\"maxSharedMemoryPerBlock\":49152,"
        "\"reservedSharedMemoryPerBlock\":1024}",
        g->name, g->version, g->multiprocessors, g->shared_bytes, g->l2_bytes, g->clock_khz,
        g->memory_khz, CUDART_VERSION);
    cudnnBackendDescriptor_t made;
    sc_error err;
    assert_ok(
        SC_CUDNN(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made), &err));
    assert_ok(SC_CUDNN(cudnnBackendSetAttribute(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                                CUDNN_TYPE_CHAR, strlen(json), json),
                       &err));
    assert_ok(SC_CUDNN(cudnnBackendFinalize(made), &err));
    free(json);
    return made;
}

typedef struct {
    int heads, kv_heads, queries, keys, depth, value_depth;
    sc_dtype dtype;
    bool causal;
    int window;
} shape;

/* How many of the two passes get a plan. q, k and v are columns of wider matrices. */
static int plans_for(const gpu *g, shape s)
{
    const sc_op op = {.batch = 2,
                      .heads = s.heads,
                      .kv_heads = s.kv_heads,
                      .causal = s.causal,
                      .window = s.window};
    const int64_t cols[] = {s.heads * s.depth, s.kv_heads * s.depth, s.kv_heads * s.value_depth};
    sc_cuda_operands o = {.op = &op};
    for (int i = 0; i < 3; i++) {
        o.x[i] = sc_cuda_dense(NULL, 2 * (i ? s.keys : s.queries), cols[i], s.dtype);
        o.x[i].stride = cols[0] + cols[1] + cols[2];
        o.dx[i] = o.x[i];
    }
    o.dy = o.y[0] = sc_cuda_dense(NULL, 2 * s.queries, s.heads * s.value_depth, s.dtype);
    o.y[1] = sc_cuda_dense(NULL, 2 * s.queries * s.heads, 1, SC_FP32);

    sc_error err;
    sc_cudnn_graph graphs[] = {{.err = &err}, {.err = &err}};
    sc_cudnn_attention(&graphs[0], &o);
    sc_cudnn_attention_backward(&graphs[1], &o, o.y[1],
                                sc_cuda_dense(NULL, o.x[0].rows, cols[0], SC_FP32));
    const sc_cudnn_target target = {.description = describe(g)};
    int plans = 0;
    for (int i = 0; i < 2; i++) {
        sc_cudnn_build(&graphs[i], target);
        assert_ok(graphs[i].status);
        plans += graphs[i].plan != NULL;
        sc_cudnn_graph_free(&graphs[i], &err);
    }
    cudnnBackendDestroyDescriptor(target.description);
    return plans;
}

static void assert_fused_on_both(shape s)
{
    assert_int_equal(plans_for(&h100, s), 2);
    assert_int_equal(plans_for(&a100, s), 2);
}

TEST(llama_3_8b_is_causal_and_grouped)
{
    assert_fused_on_both((shape){32, 8, 8192, 8192, 128, 128, SC_BF16, true, 0});
}

TEST(the_self_check_is_windowed_and_small)
{
    assert_fused_on_both((shape){4, 2, 80, 80, 128, 128, SC_BF16, true, 9});
}

TEST(cross_attention_in_fp16_has_no_mask)
{
    assert_fused_on_both((shape){12, 12, 512, 197, 64, 64, SC_FP16, false, 0});
}

TEST(a_window_may_reach_both_ways)
{
    assert_int_equal(plans_for(&h100, (shape){12, 12, 1024, 1024, 64, 64, SC_BF16, false, 64}), 2);
}

TEST(deepseek_v3_has_keys_deeper_than_its_values)
{
    assert_int_equal(plans_for(&h100, (shape){16, 16, 4096, 4096, 192, 128, SC_BF16, true, 0}), 2);
}

TEST(an_odd_head_has_no_engine_and_that_is_no_error)
{
    assert_int_equal(plans_for(&h100, (shape){8, 8, 512, 512, 100, 100, SC_BF16, true, 0}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(llama_3_8b_is_causal_and_grouped),
        cmocka_unit_test(the_self_check_is_windowed_and_small),
        cmocka_unit_test(cross_attention_in_fp16_has_no_mask),
        cmocka_unit_test(a_window_may_reach_both_ways),
        cmocka_unit_test(deepseek_v3_has_keys_deeper_than_its_values),
        cmocka_unit_test(an_odd_head_has_no_engine_and_that_is_no_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
