/* The frequency server over real sockets: a child process on a free port of loopback. */
#include "base/alloc.h"
#include "base/text.h"
#include "io/energy/client.h"
#include "io/energy/clock_file.h"
#include "io/energy/server.h"
#include "tests/testing.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MANY = 1024 };

typedef struct {
    pid_t child;
    FILE *log;
    char line[200];
    sc_frequency_client client;
} rig;

static void log_line(const char *line)
{
    dprintf(STDOUT_FILENO, "%s\n", line);
}

static void set_soft_file_limit(rlim_t count)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = count < files.rlim_max ? count : files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

static void serve(void)
{
    sc_clock_lists clocks;
    sc_server *server;
    sc_error err;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    set_soft_file_limit(1024);
    if (sc_clock_file_parse("[[('forward', 900)], [('forward', 1200)]]", &clocks, &err) != SC_OK ||
        sc_server_open("0", &server, &err) != SC_OK)
        _exit(1);
    sc_server_run(server, &clocks, log_line);
    sc_server_free(server);
    _exit(0);
}

static void start(rig *r)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    r->child = fork();
    if (r->child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        serve();
    }
    close(ends[1]);
    r->log = fdopen(ends[0], "r");
    assert_non_null(fgets(r->line, sizeof r->line, r->log));
    r->line[strcspn(r->line, "\n")] = '\0';
    r->client =
        (sc_frequency_client){.url = strstr(r->line, "http://127.0.0.1:"), .timeout_s = 100};
    assert_that(r->client.url, "it listens beyond loopback: %s", r->line);
}

static void stop(rig *r)
{
    int status;
    kill(r->child, SIGTERM);
    waitpid(r->child, &status, 0);
    fclose(r->log);
    assert_int_equal(status, 0);
}

/* Sends the text and frees it. Gives the socket. */
static int send_text(const rig *r, char *text)
{
    const struct sockaddr_in to = {.sin_family = AF_INET,
                                   .sin_port = htons(strtol(strrchr(r->line, ':') + 1, NULL, 10)),
                                   .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int link = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(link, (const struct sockaddr *)&to, sizeof to), 0);
    assert_true(send(link, text, strlen(text), MSG_NOSIGNAL) > 0);
    free(text);
    return link;
}

static int ask_for_schedule(const rig *r, int rank)
{
    return send_text(
        r, sc_format("GET /schedule/%s?rank=%d HTTP/1.0\r\n\r\n", r->client.job_id, rank));
}

static void assert_answer(int link, const char *words)
{
    char text[1024] = "";
    FILE *from = fdopen(link, "r");
    assert_true(fread(text, 1, sizeof text - 1, from) > 0);
    fclose(from);
    assert_that(strstr(text, words), "'%s' lacks '%s'", text, words);
}

static void register_all(rig *r, int n_ranks)
{
    sc_error err;
    assert_ok(sc_client_register_job(&r->client, (sc_job_axes){n_ranks / 2, 2, 1}, &err));
    for (int rank = 0; rank < n_ranks; rank++) {
        r->client.rank = rank;
        assert_ok(sc_client_register_rank(&r->client, (sc_job_axes){rank / 2, rank % 2, 0},
                                          (int[]){900, 1200}, 2, &err));
    }
}

TEST(it_holds_1024_ranks_until_the_last_has_asked)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_max < 2 * MANY)
        skip();
    set_soft_file_limit(2 * MANY);
    rig r;
    struct pollfd links[MANY];
    start(&r);
    register_all(&r, MANY + 2);
    for (int rank = 0; rank < MANY; rank++)
        links[rank] = (struct pollfd){.fd = ask_for_schedule(&r, rank), .events = POLLIN};
    close(ask_for_schedule(&r, MANY)); /* This one goes away. */
    assert_answer(send_text(&r, sc_strdup("GET /info HTTP/1.0\r\n\r\n")), " 404 ");
    assert_int_equal(poll(links, MANY, 0), 0);

    assert_answer(ask_for_schedule(&r, MANY + 1), "[[\"forward\",1200]]");
    for (int rank = 0; rank < MANY; rank++) {
        char *words = sc_format("{\"rank\":%d,\"frequencies\":[[\"forward\",%d]]}", rank,
                                rank % 2 ? 1200 : 900);
        assert_answer(links[rank].fd, words);
        free(words);
    }
    stop(&r);
}

TEST(it_refuses_bad_http_and_goes_on)
{
    rig r;
    start(&r);
    assert_answer(send_text(&r, sc_strdup("nonsense\r\n\r\n")), " 400 ");
    assert_answer(send_text(&r, sc_strdup("PATCH /register_job HTTP/1.0\r\n\r\n")), "use POST");
    assert_answer(send_text(&r, sc_strdup("GET /schedule/x?&&= HTTP/1.0\r\n\r\n")),
                  "no job has that id");
    assert_answer(send_text(&r, sc_format("GET / HTTP/1.0\r\nLong: %9000d\r\n\r\n", 1)), " 400 ");
    assert_answer(
        send_text(
            &r, sc_format("POST /register_job HTTP/1.0\r\nContent-Length: 2000000\r\n\r\n%2000000d",
                          1)),
        " 413 Request Entity Too Large");
    close(send_text(&r, sc_strdup("POST /register_job HTTP/1.1\r\nContent-Length: 50\r\n\r\n{")));

    register_all(&r, 2);
    const int first = ask_for_schedule(&r, 0);
    sc_clock_list list;
    sc_error err;
    assert_ok(sc_client_fetch(&r.client, &list, &err));
    assert_int_equal(list.items[0].mhz, 1200);
    free(list.items);
    assert_answer(first, "900");
    assert_refused(sc_client_register_job(&r.client, (sc_job_axes){1, 3, 1}, &err),
                   "is for 2 pipeline ranks");
    stop(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_holds_1024_ranks_until_the_last_has_asked),
        cmocka_unit_test(it_refuses_bad_http_and_goes_on)};
    alarm(300);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
