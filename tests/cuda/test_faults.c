/* Each call that the plug-in makes to NVIDIA's libraries fails in turn. The failure must come back
 * with the call's name, and nothing may leak. */
#include "base/alloc.h"
#include "kernels/program.h"
#include "tests/cuda/gpu_rig.h"

typedef sc_status scenario(sc_engine *engine, sc_error *err);

static sc_status run_case(sc_engine *engine, const char *name, sc_dtype precision, sc_error *err)
{
    sc_work *work = case_named(name, precision);
    sc_program *program;
    sc_status status = sc_program_create(engine, work, (sc_program_options){0}, &program, err);
    for (sc_pass pass = SC_FORWARD; pass < SC_N_PASSES && status == SC_OK; pass++)
        status = sc_program_time(program, pass, 10, &(double){0}, err);
    sc_program_free(program);
    sc_work_free(work);
    return status;
}

static sc_status kernels(sc_engine *engine, sc_error *err)
{
    SC_TRY(run_case(engine, "embedding", SC_BF16, err));
    SC_TRY(run_case(engine, "layernorm", SC_BF16, err));
    return run_case(engine, "lamb", SC_BF16, err);
}

static sc_status gemms(sc_engine *engine, sc_error *err)
{
    return run_case(engine, "linear, for experts", SC_FP8, err);
}

static sc_status attention(sc_engine *engine, sc_error *err)
{
    return run_case(engine, "attention, grouped with a window", SC_BF16, err);
}

/* The peer offers the same as this rank, but for the process that its IPC handle names. */
static sc_status mirror(void *context, const void *mine, void *all, size_t bytes, sc_error *err)
{
    (void)err;
    memcpy(all, mine, bytes);
    if (*(const int *)context == 1)
        return SC_OK;
    char *theirs = memcpy((char *)all + bytes, mine, bytes);
    if (bytes > sizeof(cudaIpcMemHandle_t)) {
        theirs[sizeof(size_t)] ^= 1;
        theirs[sizeof(cudaIpcMemHandle_t) + strlen("0000:0")] = '1';
    }
    return SC_OK;
}

static sc_status send_one(const sc_transport_api *api, sc_channel *channel, sc_message message,
                          sc_error *err)
{
    SC_TRY(api->start(channel, &message, err));
    for (bool done = false; !done;)
        SC_TRY(api->poll(channel, &done, &(double){0}, err));
    return SC_OK;
}

static sc_status links(sc_engine *engine, sc_error *err)
{
    sc_status status = SC_OK;
    for (int t = 0; t < engine->backend->n_transports && status == SC_OK; t++) {
        const sc_transport_api *api = &engine->backend->transports[t];
        int n_ranks = api->reaches ? 2 : 1;
        const sc_peers peers = {0, n_ranks, 10, &n_ranks, mirror};
        sc_channel *channel;
        SC_TRY(api->join(engine->device, &peers, 1 << 20, &channel, &(int64_t){0}, err));
        for (sc_collective what = SC_SEND; what < SC_N_COLLECTIVES && status == SC_OK; what++)
            if (api->operations & 1U << what)
                status =
                    send_one(api, channel, (sc_message){what, 1024, n_ranks - 1, 0, 2, false}, err);
        api->leave(channel, status != SC_OK);
    }
    return status;
}

/* Gives false once the failing call's number is beyond those that the scenario makes. */
static bool fail_call(scenario *run, long number)
{
    doubles = (double_state){.fail_at = number};
    sc_engine engine;
    sc_error err = {""};
    sc_status status = try_gpu(PLUGIN, &engine, &err);
    if (status == SC_OK)
        status = run(&engine, &err);
    if (status == SC_OK)
        status = sc_engine_finish(&engine, &err);
    sc_engine_close(&engine);
    assert_int_equal(doubles.handles, 0);

    const char *call = doubles.failed;
    if (call && strncmp(call, "nvml", 4) != 0)
        assert_that(status == SC_ERR_RUN && strstr(err.message, call) &&
                        strstr(err.message, "an injected fault"),
                    "call %ld, %s, gave %d: %s", number, call, status, err.message);
    else
        assert_ok(status);
    return call != NULL;
}

static void fail_every_call(scenario *run, long at_least)
{
    long number = 1;
    while (fail_call(run, number))
        number++;
    print_message("%ld calls\n", number - 1);
    assert_true(number > at_least);
}

/* Opening alone launches 400 empty kernels. */
TEST(in_our_own_kernels)
{
    fail_every_call(kernels, 450);
}

TEST(in_gemms)
{
    fail_every_call(gemms, 500);
}

TEST(in_attention)
{
    fail_every_call(attention, 500);
}

TEST(in_links)
{
    fail_every_call(links, 480);
}

/* As a rehearsal's streams do, while the first is still making its connections. */
TEST(a_communicator_waits_while_another_is_queueing)
{
    doubles = (double_state){0};
    sc_engine engine = open_gpu(PLUGIN);
    const sc_transport_api *api = engine.backend->transports;
    if (strcmp(api->name, "nccl") != 0) {
        close_gpu(&engine);
        skip();
    }
    const sc_peers alone = {0, 1, 1000, &(int){1}, mirror};
    const sc_message message = {.operation = SC_ALL_REDUCE, .bytes = 1024, .repeats = 1};
    sc_channel *first, *second;
    sc_error err;
    assert_ok(api->join(engine.device, &alone, 1024, &first, &(int64_t){0}, &err));
    assert_ok(api->join(engine.device, &alone, 1024, &second, &(int64_t){0}, &err));
    setenv("DOUBLE_HANG", "ncclAllReduce", 1);
    assert_ok(api->start(first, &message, &err));
    unsetenv("DOUBLE_HANG");
    assert_ok(api->start(second, &message, &err));
    bool done = false;
    for (int i = 0; i < 3; i++)
        assert_ok(api->poll(second, &done, &(double){0}, &err));
    assert_false(done);
    api->leave(first, true);
    while (!done)
        assert_ok(api->poll(second, &done, &(double){0}, &err));
    api->leave(second, false);
    close_gpu(&engine);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_our_own_kernels),
        cmocka_unit_test(in_gemms),
        cmocka_unit_test(in_attention),
        cmocka_unit_test(in_links),
        cmocka_unit_test(a_communicator_waits_while_another_is_queueing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
