/* The frequency protocol's order and limits, on a made-up clock. */
#include "base/alloc.h"
#include "base/text.h"
#include "io/energy/clock_file.h"
#include "io/energy/protocol.h"
#include "tests/testing.h"

enum { MOST_WAITING = 4, MOST_CALLS = 1024 };

#define JOB(dp, pp, size)                                                                          \
    "{\"dp_degree\": " #dp ", \"pp_degree\": " #pp ", \"tp_degree\": 1, \"world_size\": " #size "}"
#define RESULT "{\"rank\": 0, \"iter_time\": [1.5], \"iter_energy\": [20]}"

typedef struct {
    int status; /* 0 while it waits */
    char body[400];
} call;

typedef struct {
    sc_clock_lists clocks;
    sc_protocol *protocol;
    double now_s;
    call calls[MOST_CALLS];
    int n_calls;
} rig;

static void answer(void *caller, int status, const json_t *body)
{
    call *c = caller;
    assert_int_equal(c->status, 0);
    assert_true(status == 200 || json_string_length(json_object_get(body, "detail")) > 10);
    c->status = status;
    if (json_is_string(body))
        snprintf(c->body, sizeof c->body, "%s", json_string_value(body));
    else
        json_dumpb(body, c->body, sizeof c->body - 1, JSON_COMPACT | JSON_ENCODE_ANY);
}

static void ignore(const char *line)
{
    (void)line;
}

static rig *open_rig(void)
{
    sc_error err;
    rig *r = sc_alloc(1, sizeof *r);
    assert_ok(sc_clock_file_parse("[[('forward', 900)], [('backward', 1200)]]", &r->clocks, &err));
    r->protocol = sc_protocol_create(&r->clocks, (sc_protocol_host){answer, ignore, MOST_WAITING});
    r->now_s = 1e9;
    return r;
}

static void close_rig(rig *r)
{
    sc_protocol_free(r->protocol);
    for (int i = 0; i < r->n_calls; i++)
        assert_int_not_equal(r->calls[i].status, 0);
    sc_clock_lists_free(&r->clocks);
    free(r);
}

/* A POST if there is a body. */
static const call *send(rig *r, const char *route, const char *id, const char *rank,
                        const char *body)
{
    char *path = sc_format("%s%s", route, id);
    call *c = &r->calls[r->n_calls++];
    sc_protocol_handle(r->protocol, &(sc_frequency_request){body ? "POST" : "GET", path, rank, body,
                                                            body ? strlen(body) : 0, r->now_s, c});
    free(path);
    return c;
}

static const call *add_job(rig *r, const char *body)
{
    return send(r, "/register_job", "", NULL, body);
}

static int add_rank(rig *r, const char *id, int rank, int dp, int pp)
{
    char *body = sc_format("{\"rank\": %d, \"dp_rank\": %d, \"pp_rank\": %d, \"tp_rank\": 0, "
                           "\"available_frequencies\": [900, 1200]}",
                           rank, dp, pp);
    const int status = send(r, "/register_rank/", id, NULL, body)->status;
    free(body);
    return status;
}

static const call *ask(rig *r, const char *id, const char *rank)
{
    return send(r, "/schedule/", id, rank, NULL);
}

TEST(ranks_wait_for_each_other_and_get_their_own_stage)
{
    rig *r = open_rig();
    const char *id = add_job(r, JOB(1, 2, 2))->body;
    assert_non_null(strstr(id, "+dp1+pp2+tp1+PointSolution3D"));
    assert_int_equal(add_rank(r, id, 0, 0, 1), 200);
    assert_int_equal(add_rank(r, id, 1, 0, 0), 200);
    const call *first = ask(r, id, "0");
    assert_int_equal(first->status, 0);
    assert_string_equal(ask(r, id, "1")->body, "{\"rank\":1,\"frequencies\":[[\"forward\",900]]}");
    assert_string_equal(first->body, "{\"rank\":0,\"frequencies\":[[\"backward\",1200]]}");
    assert_string_equal(send(r, "/result/", id, NULL, RESULT)->body, "null");
    close_rig(r);
}

TEST(a_gpu_that_cannot_reach_a_clock_is_refused)
{
    rig *r = open_rig();
    const char *id = add_job(r, JOB(1, 2, 2))->body;
    const call *slow = send(r, "/register_rank/", id, NULL,
                            "{\"rank\": 0, \"dp_rank\": 0, \"pp_rank\": 1, \"tp_rank\": 0, "
                            "\"available_frequencies\": [900, 1100]}");
    assert_int_equal(slow->status, 400);
    assert_non_null(strstr(slow->body, "does not reach 1200 MHz"));
    assert_int_equal(add_rank(r, id, 0, 0, 1), 200);
    close_rig(r);
}

TEST(a_file_may_have_a_list_for_each_rank_instead)
{
    rig *r = open_rig();
    const char *id = add_job(r, JOB(2, 1, 2))->body;
    add_rank(r, id, 0, 0, 0);
    add_rank(r, id, 1, 1, 0);
    ask(r, id, "0");
    assert_non_null(strstr(ask(r, id, "1")->body, "1200"));
    assert_int_equal(add_job(r, JOB(1, 3, 3))->status, 400);
    close_rig(r);
}

TEST(malformed_and_untimely_requests_are_refused_and_change_nothing)
{
    static const char *const bodies[] = {
        "",           "{",          "[]",           "\xff",         "{}",
        JOB(1, 2, 3), JOB(0, 2, 0), JOB("1", 2, 2), JOB(1.5, 2, 3), JOB(99999999999, 2, 2)};
    rig *r = open_rig();
    for (int i = 0; i < SC_COUNT(bodies); i++)
        assert_int_equal(add_job(r, bodies[i])->status, 422);
    assert_int_equal(add_job(r, NULL)->status, 405);
    assert_int_equal(send(r, "/register_jobs", "", NULL, JOB(1, 2, 2))->status, 404);
    assert_int_equal(add_rank(r, "nobody", 0, 0, 0), 404);

    const char *id = add_job(r, JOB(1, 2, 2))->body;
    assert_int_equal(ask(r, id, "0")->status, 409);
    assert_int_equal(add_rank(r, id, 2, 0, 0), 422);
    assert_int_equal(add_rank(r, id, 0, 0, 2), 422);
    assert_int_equal(add_rank(r, id, 0, 0, 0), 200);
    assert_int_equal(add_rank(r, id, 0, 0, 1), 409);
    assert_int_equal(add_rank(r, id, 1, 0, 0), 409);
    assert_int_equal(send(r, "/result/", id, NULL, RESULT)->status, 409);
    assert_int_equal(ask(r, id, NULL)->status, 422);
    assert_int_equal(ask(r, id, "-1")->status, 422);
    const call *lost = ask(r, id, "0"), *again = ask(r, id, "0");
    assert_int_equal(lost->status, 409);
    assert_int_equal(again->status, 0);
    assert_int_equal(add_rank(r, id, 1, 0, 1), 200);
    assert_int_equal(ask(r, id, "1")->status, 200);
    assert_int_equal(again->status, 200);
    close_rig(r);
}

TEST(jobs_are_bounded_and_finished_or_silent_ones_make_room)
{
    rig *r = open_rig();
    const char *first = add_job(r, JOB(1, 2, 2))->body;
    for (int i = 1; i < SC_MAX_JOBS; i++)
        assert_string_not_equal(add_job(r, JOB(1, 2, 2))->body, first);
    assert_int_equal(add_job(r, JOB(1, 2, 2))->status, 429);
    for (int rank = 0; rank < 2; rank++) {
        add_rank(r, first, rank, 0, rank);
        ask(r, first, rank ? "1" : "0");
    }
    assert_int_equal(add_job(r, JOB(1, 2, 2))->status, 200);
    assert_int_equal(add_job(r, JOB(1, 2, 2))->status, 429);
    r->now_s += SC_JOB_IDLE_S + 1;
    assert_int_equal(add_job(r, JOB(1, 2, 2))->status, 200);
    close_rig(r);
}

TEST(waiting_requests_are_bounded_but_a_job_may_always_finish)
{
    rig *r = open_rig();
    const char *ids[MOST_WAITING + 2];
    const call *waits[MOST_WAITING + 2];
    assert_int_equal(add_job(r, JOB(3, 2, 6))->status, 400);
    for (int i = 0; i < SC_COUNT(ids); i++) {
        ids[i] = add_job(r, JOB(1, 2, 2))->body;
        add_rank(r, ids[i], 0, 0, 0);
        add_rank(r, ids[i], 1, 0, 1);
        waits[i] = ask(r, ids[i], "0");
        assert_int_equal(waits[i]->status, i < MOST_WAITING ? 0 : 429);
    }
    assert_int_equal(ask(r, ids[0], "1")->status, 200);
    assert_int_equal(ask(r, ids[MOST_WAITING], "0")->status, 0);
    r->now_s += SC_JOB_IDLE_S + 1;
    assert_int_equal(ask(r, ids[MOST_WAITING + 1], "0")->status, 0);
    assert_int_equal(waits[1]->status, 408);
    close_rig(r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_wait_for_each_other_and_get_their_own_stage),
        cmocka_unit_test(a_gpu_that_cannot_reach_a_clock_is_refused),
        cmocka_unit_test(a_file_may_have_a_list_for_each_rank_instead),
        cmocka_unit_test(malformed_and_untimely_requests_are_refused_and_change_nothing),
        cmocka_unit_test(jobs_are_bounded_and_finished_or_silent_ones_make_room),
        cmocka_unit_test(waiting_requests_are_bounded_but_a_job_may_always_finish)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
