#include "io/energy/client.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "energy/table.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <jansson.h>
#include <math.h>
#include <signal.h>
#include <string.h>

typedef struct {
    struct event_base *base;
    int status; /* 0: no answer came */
    json_t *body;
} response;

static void receive(struct evhttp_request *request, void *context)
{
    response *r = context;
    r->status = request ? evhttp_request_get_response_code(request) : 0;
    if (r->status) {
        struct evbuffer *input = evhttp_request_get_input_buffer(request);
        r->body = json_loadb((const char *)evbuffer_pullup(input, -1), evbuffer_get_length(input),
                             JSON_DECODE_ANY, NULL);
    }
    event_base_loopbreak(r->base);
}

static response exchange(const struct evhttp_uri *uri, const char *route, const json_t *body,
                         double timeout_s)
{
    const char *host = evhttp_uri_get_host(uri), *prefix = evhttp_uri_get_path(uri);
    const int port = evhttp_uri_get_port(uri) < 0 ? 80 : evhttp_uri_get_port(uri);
    const bool bracketed = host[0] == '[', slashed = prefix[0] && prefix[strlen(prefix) - 1] == '/';
    char *address = sc_format("%.*s", (int)strlen(host) - 2 * bracketed, host + bracketed),
         *framework = sc_format("%.*s%s", (int)strlen(prefix) - slashed, prefix, route),
         *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    const struct timeval limit = {.tv_sec = (time_t)ceil(fmin(timeout_s, 1e8))};

    response r = {.base = event_base_new()};
    struct evhttp_connection *connection =
        evhttp_connection_base_new(r.base, NULL, address, (uint16_t)port);
    struct evhttp_request *request = evhttp_request_new(receive, &r);
    evhttp_connection_set_timeout_tv(connection, &limit);
    evhttp_connection_set_max_body_size(connection, SC_MAX_TEXT_BYTES);
    evhttp_add_header(evhttp_request_get_output_headers(request), "Host", host);
    if (text) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                          "application/json");
        evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
    }
    void (*earlier)(int) = signal(SIGPIPE, SIG_IGN);
    event_base_loopexit(r.base, &limit);
    if (evhttp_make_request(connection, request, text ? EVHTTP_REQ_POST : EVHTTP_REQ_GET,
                            framework) == 0)
        event_base_dispatch(r.base);
    signal(SIGPIPE, earlier);
    evhttp_connection_free(connection);
    event_base_free(r.base);
    free(text);
    free(framework);
    free(address);
    return r;
}

/* POSTs the body, or GETs if there is none; frees it and the route. The caller owns *out. */
static sc_status ask(const sc_frequency_client *client, char *route, json_t *body, json_t **out,
                     sc_error *err)
{
    struct evhttp_uri *uri = evhttp_uri_parse(client->url);
    const bool usable = uri && strncmp(client->url, "http://", strlen("http://")) == 0 &&
                        evhttp_uri_get_host(uri) && evhttp_uri_get_host(uri)[0];
    const response r = usable ? exchange(uri, route, body, client->timeout_s) : (response){0};
    const char *detail = json_string_value(json_object_get(r.body, "detail"));
    sc_status status = SC_OK;
    if (!usable)
        status = sc_fail(err, SC_ERR_INPUT,
                         "'%.80s' is no address of a server; write http://HOST:PORT", client->url);
    else if (!r.status)
        status =
            sc_fail(err, SC_ERR_RUN,
                    "%.80s does not answer; start it with 'stagecut energy --serve'", client->url);
    else if (r.status != HTTP_OK)
        status = sc_fail(err, r.status / 100 == 4 ? SC_ERR_INPUT : SC_ERR_RUN,
                         "%.80s answers %d: %.400s", client->url, r.status,
                         detail ? detail : "is it a frequency server?");
    if (out && status == SC_OK)
        *out = r.body;
    else
        json_decref(r.body);
    if (uri)
        evhttp_uri_free(uri);
    json_decref(body);
    free(route);
    return status;
}

static sc_status strange(const sc_frequency_client *client, const char *what, sc_error *err)
{
    return sc_fail(err, SC_ERR_RUN, "%.80s sent no %s; is it a frequency server?", client->url,
                   what);
}

sc_status sc_client_register_job(sc_frequency_client *client, sc_job_axes degrees, sc_error *err)
{
    json_t *answer;
    SC_TRY(ask(client, sc_strdup("/register_job"),
               json_pack("{ss si si si si ss}", "job_id", "", "pp_degree", degrees.pp, "dp_degree",
                         degrees.dp, "tp_degree", degrees.tp, "world_size",
                         degrees.dp * degrees.pp * degrees.tp, "job_metadata", "rehearsal"),
               &answer, err));
    const char *id = json_string_value(answer);
    const bool usable = id && strlen(id) < sizeof client->job_id && !strpbrk(id, " \r\n");
    snprintf(client->job_id, sizeof client->job_id, "%s", usable ? id : "");
    json_decref(answer);
    return usable ? SC_OK : strange(client, "job id", err);
}

sc_status sc_client_register_rank(const sc_frequency_client *client, sc_job_axes place,
                                  const int *clocks_mhz, int n_clocks, sc_error *err)
{
    json_t *clocks = json_array();
    for (int i = 0; i < n_clocks; i++)
        json_array_append_new(clocks, json_integer(clocks_mhz[i]));
    return ask(client, sc_format("/register_rank/%s", client->job_id),
               json_pack("{si si si si so}", "rank", client->rank, "dp_rank", place.dp, "pp_rank",
                         place.pp, "tp_rank", place.tp, "available_frequencies", clocks),
               NULL, err);
}

static bool read_pairs(json_t *pairs, sc_clock_list *out)
{
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const char *name;
        json_int_t mhz;
        if (json_unpack(json_array_get(pairs, i), "[sI!]", &name, &mhz) != 0)
            return false;
        const int action = sc_name_index(sc_action_names, name);
        if (action < 0 || mhz < 0 || mhz > SC_MAX_MHZ)
            return false;
        SC_APPEND(out->items, out->count, (sc_clocked){(sc_action)action, (int)mhz});
    }
    return out->count > 0;
}

sc_status sc_client_fetch(const sc_frequency_client *client, sc_clock_list *out, sc_error *err)
{
    json_t *answer;
    *out = (sc_clock_list){0};
    SC_TRY(ask(client, sc_format("/schedule/%s?rank=%d", client->job_id, client->rank), NULL,
               &answer, err));
    const bool usable = json_integer_value(json_object_get(answer, "rank")) == client->rank &&
                        read_pairs(json_object_get(answer, "frequencies"), out);
    json_decref(answer);
    return usable ? SC_OK : strange(client, "schedule for this rank", err);
}

static json_t *numbers_json(const double *values, int count)
{
    json_t *list = json_array();
    for (int i = 0; values && i < count; i++)
        json_array_append_new(list, json_real(values[i]));
    return list;
}

sc_status sc_client_report(const sc_frequency_client *client, const double *times_s,
                           const double *energies_j, int n_steps, sc_error *err)
{
    return ask(client, sc_format("/result/%s", client->job_id),
               json_pack("{si so so}", "rank", client->rank, "iter_time",
                         numbers_json(times_s, n_steps), "iter_energy",
                         numbers_json(energies_j, n_steps)),
               NULL, err);
}
