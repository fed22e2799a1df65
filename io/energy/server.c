#include "io/energy/server.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "io/energy/protocol.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <netdb.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

enum {
    MAX_BODY_BYTES = 1 << 20,
    MAX_HEADER_BYTES = 8 << 10,
    SILENCE_S = 30,   /* in the middle of a request, or between two */
    SPARE_FILES = 64, /* so that there is a socket left to refuse with */
};

struct sc_server {
    struct event_base *base;
    struct evhttp *http;
    char *url;
    bool is_private;
};

/* A waiting rank holds a socket, and the usual soft limit is 1,024 files. */
static int make_room_to_wait(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = SC_MIN(files.rlim_max, SC_MAX_WAITING + SPARE_FILES);
    setrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NOFILE, &files);
    return SC_MAX((int)SC_MIN(files.rlim_cur, SC_MAX_WAITING + SPARE_FILES) - SPARE_FILES, 1);
}

static void resume_listening(evutil_socket_t none, short events, void *listener)
{
    (void)none, (void)events;
    evconnlistener_enable(listener);
}

/* With no file left, accepting would fail again at once, and for ever. */
static void pause_listening(struct evconnlistener *listener, void *context)
{
    (void)context;
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_listening, listener,
                    &(struct timeval){.tv_usec = 50000});
}

static void describe(sc_server *server, evutil_socket_t socket)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(socket, (struct sockaddr *)&address, &length);
    getnameinfo((struct sockaddr *)&address, length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    server->url = sc_format(strchr(host, ':') ? "http://[%s]:%s" : "http://%s:%s", host, port);
    server->is_private = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
}

static sc_status listen_on(sc_server *server, const char *host, const char *port, sc_error *err)
{
    struct addrinfo *found;
    const int fault =
        getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (fault)
        return sc_fail(err, SC_ERR_INPUT, "'%.80s': %s; give one of this host's addresses", host,
                       gai_strerror(fault));
    struct evconnlistener *listener = NULL;
    for (const struct addrinfo *at = found; at && !listener; at = at->ai_next)
        listener = evconnlistener_new_bind(server->base, NULL, NULL,
                                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_REUSEABLE,
                                           SC_MAX_WAITING, at->ai_addr, (int)at->ai_addrlen);
    const int cause = errno;
    freeaddrinfo(found);
    if (!listener)
        return sc_fail(err, SC_ERR_INPUT, "cannot listen on port %s of %s: %s; choose another",
                       port, host, strerror(cause));
    evhttp_bind_listener(server->http, listener);
    evconnlistener_set_error_cb(listener, pause_listening);
    describe(server, evconnlistener_get_fd(listener));
    return SC_OK;
}

sc_status sc_server_open(const char *address, sc_server **out, sc_error *err)
{
    sc_server *server = *out = sc_alloc(1, sizeof *server);
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    int64_t number;
    if (sc_parse_int(port, 0, UINT16_MAX, &number, err) != SC_OK)
        return sc_fail(err, SC_ERR_INPUT, "'%.80s' has no port from 0 to 65535; write [HOST:]PORT",
                       address);
    server->base = event_base_new();
    server->http = server->base ? evhttp_new(server->base) : NULL;
    if (!server->http)
        return sc_fail(err, SC_ERR_RUN, "libevent could not start; raise ulimit -n");
    evhttp_set_max_body_size(server->http, MAX_BODY_BYTES);
    evhttp_set_max_headers_size(server->http, MAX_HEADER_BYTES);
    evhttp_set_timeout(server->http, SILENCE_S);
    evhttp_set_allowed_methods(server->http, UINT16_MAX); /* or it answers 501 in our place */
    evhttp_set_flags(server->http, EVHTTP_SERVER_LINGERING_CLOSE); /* or a 413 may be lost */

    const int length = colon ? (int)(colon - address) : 0;
    const bool bracketed = length > 2 && address[0] == '[' && colon[-1] == ']';
    char *host = length ? sc_format("%.*s", length - 2 * bracketed, address + bracketed)
                        : sc_strdup("127.0.0.1");
    char *digits = sc_format("%d", (int)number);
    const sc_status status = listen_on(server, host, digits, err);
    free(digits);
    free(host);
    return status;
}

void sc_server_free(sc_server *server)
{
    if (!server)
        return;
    if (server->http)
        evhttp_free(server->http);
    if (server->base)
        event_base_free(server->base);
    free(server->url);
    free(server);
}

bool sc_server_is_private(const sc_server *server)
{
    return server->is_private;
}

static void answer(void *caller, int status, const json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY);
    evhttp_add_header(evhttp_request_get_output_headers(caller), "Content-Type",
                      "application/json");
    if (evhttp_request_get_command(caller) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(caller), text, strlen(text));
    evhttp_send_reply(caller, status, NULL, NULL);
    free(text);
}

static void receive(struct evhttp_request *request, void *protocol)
{
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *raw_path = evhttp_uri_get_path(uri), *raw_query = evhttp_uri_get_query(uri);
    const enum evhttp_cmd_type method = evhttp_request_get_command(request);
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    const char *body = (const char *)evbuffer_pullup(input, -1);
    char *path =
        evhttp_uridecode(raw_path ? raw_path : "", false, NULL); /* Ids have a literal +. */
    struct evkeyvalq query;
    evhttp_parse_query_str(raw_query ? raw_query : "", &query);
    sc_protocol_handle(protocol,
                       &(sc_frequency_request){.method = method == EVHTTP_REQ_GET    ? "GET"
                                                         : method == EVHTTP_REQ_POST ? "POST"
                                                                                     : "",
                                               .path = path ? path : "",
                                               .rank = evhttp_find_header(&query, "rank"),
                                               .body = body ? body : "",
                                               .body_bytes = evbuffer_get_length(input),
                                               .now_s = sc_clock_unix_s(),
                                               .caller = request});
    evhttp_clear_headers(&query);
    free(path);
}

static void stop(evutil_socket_t signal, short events, void *base)
{
    (void)signal, (void)events;
    event_base_loopbreak(base);
}

void sc_server_run(sc_server *server, const sc_clock_lists *clocks, void (*log)(const char *line))
{
    sc_protocol *protocol =
        sc_protocol_create(clocks, (sc_protocol_host){answer, log, make_room_to_wait()});
    struct event *stops[] = {evsignal_new(server->base, SIGINT, stop, server->base),
                             evsignal_new(server->base, SIGTERM, stop, server->base)};
    for (int i = 0; i < SC_COUNT(stops); i++)
        evsignal_add(stops[i], NULL);
    signal(SIGPIPE, SIG_IGN);
    evhttp_set_gencb(server->http, receive, protocol);
    char *line = sc_format("serving clocks on %s", server->url);
    log(line);
    free(line);
    event_base_dispatch(server->base);

    evhttp_set_gencb(server->http, NULL, NULL);
    sc_protocol_free(protocol);
    event_base_loop(server->base, EVLOOP_NONBLOCK); /* sends the last answers */
    for (int i = 0; i < SC_COUNT(stops); i++)
        event_free(stops[i]);
}
