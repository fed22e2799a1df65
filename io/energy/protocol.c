#include "io/energy/protocol.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/text.h"
#include "base/units.h"
#include "energy/table.h"
#include "io/json.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

typedef enum {
    DONE = 200,
    BAD_REQUEST = 400,
    NOT_FOUND = 404,
    WRONG_METHOD = 405,
    TIMED_OUT = 408,
    OUT_OF_ORDER = 409,
    MALFORMED = 422,
    TOO_MANY = 429,
    UNAVAILABLE = 503,
} http_status;

enum { DP, PP, TP, N_AXES };

typedef struct {
    const sc_clock_list *list; /* NULL until it has registered */
    void *waiting;             /* its open request for the schedule */
} member;

typedef struct {
    char *id; /* NULL: a free place */
    int degrees[N_AXES], size, n_waiting;
    member *members;
    bool *seats; /* taken, by dp, pp and tp rank */
    bool served, warned;
    double heard_s;
} job;

struct sc_protocol {
    const sc_clock_lists *clocks;
    sc_protocol_host host;
    job jobs[SC_MAX_JOBS];
};

/* One request on its way through a route. */
typedef struct {
    sc_protocol *protocol;
    const sc_frequency_request *request;
    job *job;
    json_t *body, *reply;
    bool held; /* its answer is no longer the handler's to give */
    sc_error reason;
} exchange;

#define REFUSE(x, status, ...) sc_fail(&(x)->reason, status, __VA_ARGS__)

#define LOG(protocol, ...)                                                                         \
    do {                                                                                           \
        char *line = sc_format(__VA_ARGS__);                                                       \
        (protocol)->host.log(line);                                                                \
        free(line);                                                                                \
    } while (0)

json_t *sc_clock_list_json(const sc_clock_list *list)
{
    json_t *pairs = json_array();
    for (const sc_clocked *item = list->items; item < list->items + list->count; item++)
        json_array_append_new(pairs, json_pack("[si]", sc_action_names[item->action], item->mhz));
    return pairs;
}

static void refuse(const sc_protocol *p, void *caller, http_status status, const char *reason)
{
    json_t *body = json_pack("{so}", "detail", sc_json_text(reason));
    p->host.answer(caller, (int)status, body);
    json_decref(body);
}

static void drop_job(sc_protocol *p, job *j, http_status status, const char *reason)
{
    for (int rank = 0; rank < j->size; rank++)
        if (j->members[rank].waiting)
            refuse(p, j->members[rank].waiting, status, reason);
    free(j->id);
    free(j->members);
    free(j->seats);
    *j = (job){0};
}

/* Only when room has run out, since a large job may be slow to start. */
static void drop_silent_jobs(const exchange *x)
{
    for (job *j = x->protocol->jobs; j < x->protocol->jobs + SC_MAX_JOBS; j++)
        if (j->id && j != x->job && x->request->now_s - j->heard_s > SC_JOB_IDLE_S)
            drop_job(x->protocol, j, TIMED_OUT,
                     "the job's other ranks did not ask, and its room was needed; start it again");
}

static job *find_job(sc_protocol *p, const char *id)
{
    for (job *j = p->jobs; j < p->jobs + SC_MAX_JOBS; j++)
        if (j->id && strcmp(j->id, id) == 0)
            return j;
    return NULL;
}

/* A free place, else that of the served job that has been quiet longest, else NULL. */
static job *find_place(sc_protocol *p)
{
    job *best = NULL;
    for (job *j = p->jobs; j < p->jobs + SC_MAX_JOBS; j++)
        if ((!j->id || (j->served && !j->n_waiting)) && (!best || j->heard_s < best->heard_s))
            best = j;
    return best;
}

static bool read_int(exchange *x, const char *key, int min, int max, int *out)
{
    const json_t *value = json_object_get(x->body, key);
    if (!json_is_integer(value) || json_integer_value(value) < min ||
        json_integer_value(value) > max)
        return REFUSE(x, false, "%s must be a whole number from %d to %d", key, min, max);
    *out = (int)json_integer_value(value);
    return true;
}

/* Clients put the id in a URL as it is. Jobs of the same second get the next ones. */
static char *new_id(const exchange *x, const int *degrees, const char *metadata)
{
    char label[102] = "", date[32];
    for (size_t i = 0; metadata && metadata[i] && i + 2 < sizeof label; i++) {
        const bool safe = isalnum((unsigned char)metadata[i]) || strchr("+._=", metadata[i]);
        label[0] = '+';
        label[i + 1] = (char)(safe ? metadata[i] : '-');
    }
    for (time_t second = (time_t)x->request->now_s;; second++) {
        strftime(date, sizeof date, "%F-%H-%M-%S", localtime_r(&second, &(struct tm){0}));
        char *id =
            sc_format("%s+dp%d+pp%d+tp%d+PointSolution%s%s", date, degrees[DP], degrees[PP],
                      degrees[TP], degrees[PP] == x->protocol->clocks->count ? "3D" : "", label);
        if (!find_job(x->protocol, id))
            return id;
        free(id);
    }
}

static http_status register_job(exchange *x)
{
    static const char *const keys[] = {"dp_degree", "pp_degree", "tp_degree"};
    sc_protocol *p = x->protocol;
    job j = {.heard_s = x->request->now_s};
    for (int axis = 0; axis < N_AXES; axis++)
        if (!read_int(x, keys[axis], 1, SC_MAX_WAITING, &j.degrees[axis]))
            return MALFORMED;
    if (!read_int(x, "world_size", 1, SC_MAX_WAITING, &j.size))
        return MALFORMED;
    const json_t *id = json_object_get(x->body, "job_id"),
                 *metadata = json_object_get(x->body, "job_metadata");
    if (id && (!json_is_string(id) || json_string_length(id) > 0))
        return REFUSE(x, MALFORMED, "job_id must be empty: the server chooses it");
    if (metadata && !json_is_string(metadata) && !json_is_null(metadata))
        return REFUSE(x, MALFORMED, "job_metadata must be text or null");
    if ((int64_t)j.degrees[DP] * j.degrees[PP] * j.degrees[TP] != j.size)
        return REFUSE(x, MALFORMED, "the degrees must multiply to world_size");
    if (p->clocks->count != j.degrees[PP] && p->clocks->count != j.size)
        return REFUSE(x, BAD_REQUEST,
                      "the schedule is for %d pipeline ranks, and the job has %d; serve one made "
                      "for this job",
                      p->clocks->count, j.degrees[PP]);
    if (j.size > p->host.most_waiting)
        return REFUSE(x, BAD_REQUEST, "the server can hold %d ranks; raise its ulimit -n",
                      p->host.most_waiting);
    if (!find_place(p))
        drop_silent_jobs(x);
    job *place = find_place(p);
    if (!place)
        return REFUSE(x, TOO_MANY, "%d jobs have yet to fetch their schedule; try again later",
                      SC_MAX_JOBS);
    j.id = new_id(x, j.degrees, json_string_value(metadata));
    j.members = sc_alloc(j.size, sizeof *j.members);
    j.seats = sc_alloc(j.size, sizeof *j.seats);
    drop_job(p, place, TIMED_OUT, "");
    *place = j;
    x->reply = json_string(j.id);
    LOG(p, "%s: registered", j.id);
    return DONE;
}

static bool is_numbers(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_number(json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

/* The highest of the list's clocks that a device does not offer, or 0. A CPU offers none. */
static int lacking_clock(const sc_clock_list *list, const json_t *offered)
{
    bool *has = sc_alloc(SC_MAX_MHZ + 1, sizeof *has);
    for (size_t i = 0; i < json_array_size(offered); i++) {
        const double mhz = json_number_value(json_array_get(offered, i));
        has[mhz > 0 && mhz <= SC_MAX_MHZ ? (int)mhz : 0] = true;
    }
    int lacking = 0;
    for (int i = 0; i < list->count && json_array_size(offered); i++)
        lacking = has[list->items[i].mhz] ? lacking : SC_MAX(lacking, list->items[i].mhz);
    free(has);
    return lacking;
}

static double highest_of(const json_t *list)
{
    double highest = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        highest = sc_larger(highest, json_number_value(json_array_get(list, i)));
    return highest;
}

static http_status register_rank(exchange *x)
{
    static const char *const keys[] = {"dp_rank", "pp_rank", "tp_rank"};
    const sc_clock_lists *clocks = x->protocol->clocks;
    job *j = x->job;
    int rank, at[N_AXES], seat = 0;
    if (!read_int(x, "rank", 0, j->size - 1, &rank))
        return MALFORMED;
    for (int axis = 0; axis < N_AXES; axis++) {
        if (!read_int(x, keys[axis], 0, j->degrees[axis] - 1, &at[axis]))
            return MALFORMED;
        seat = seat * j->degrees[axis] + at[axis];
    }
    const json_t *offered = json_object_get(x->body, "available_frequencies");
    if (!is_numbers(offered))
        return REFUSE(x, MALFORMED, "available_frequencies must be a list of MHz");
    if (j->members[rank].list)
        return REFUSE(x, OUT_OF_ORDER, "rank %d has registered already", rank);
    if (j->seats[seat])
        return REFUSE(x, OUT_OF_ORDER, "another rank has dp_rank %d, pp_rank %d and tp_rank %d",
                      at[DP], at[PP], at[TP]);
    const sc_clock_list *list = &clocks->lists[clocks->count == j->degrees[PP] ? at[PP] : rank];
    const int lacking = lacking_clock(list, offered);
    if (lacking > highest_of(offered))
        return REFUSE(x, BAD_REQUEST,
                      "rank %d's GPU does not reach %d MHz; serve clocks from a table that was "
                      "measured on it",
                      rank, lacking);
    j->seats[seat] = true;
    j->members[rank].list = list;
    if (lacking && !j->warned) {
        j->warned = true;
        LOG(x->protocol, "%s: rank %d does not offer %d MHz; was the table measured on this GPU?",
            j->id, rank, lacking);
    }
    return DONE;
}

static void serve_all(sc_protocol *p, job *j)
{
    for (int rank = 0; rank < j->size; rank++) {
        member *m = &j->members[rank];
        json_t *body =
            json_pack("{si so}", "rank", rank, "frequencies", sc_clock_list_json(m->list));
        p->host.answer(m->waiting, DONE, body);
        json_decref(body);
        m->waiting = NULL;
    }
    j->n_waiting = 0;
    j->served = true;
    LOG(p, "%s: served %d ranks", j->id, j->size);
}

static bool is_full(const sc_protocol *p)
{
    int waiting = 0;
    for (int i = 0; i < SC_MAX_JOBS; i++)
        waiting += p->jobs[i].n_waiting;
    return waiting >= p->host.most_waiting;
}

static http_status get_schedule(exchange *x)
{
    job *j = x->job;
    int64_t rank;
    if (!x->request->rank ||
        sc_parse_int(x->request->rank, 0, j->size - 1, &rank, &x->reason) != SC_OK)
        return REFUSE(x, MALFORMED, "add ?rank=R, with R from 0 to %d", j->size - 1);
    member *m = &j->members[rank];
    if (!m->list)
        return REFUSE(x, OUT_OF_ORDER, "rank %d must register first", (int)rank);
    if (m->waiting) { /* The earlier connection may have died unseen. */
        refuse(x->protocol, m->waiting, OUT_OF_ORDER,
               "a later request of this rank took its place");
        m->waiting = NULL;
        j->n_waiting--;
    }
    if (j->n_waiting + 1 < j->size && is_full(x->protocol)) {
        drop_silent_jobs(x);
        if (is_full(x->protocol))
            return REFUSE(x, TOO_MANY, "%d requests are waiting; try again later",
                          x->protocol->host.most_waiting);
    }
    m->waiting = x->request->caller;
    x->held = true;
    if (++j->n_waiting == j->size)
        serve_all(x->protocol, j);
    return DONE;
}

static double mean_of(const json_t *list)
{
    double mean = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        mean += json_number_value(json_array_get(list, i)) / (double)json_array_size(list);
    return mean;
}

static http_status post_result(exchange *x)
{
    const json_t *times = json_object_get(x->body, "iter_time"),
                 *energies = json_object_get(x->body, "iter_energy");
    int rank;
    if (!read_int(x, "rank", 0, x->job->size - 1, &rank))
        return MALFORMED;
    if (!is_numbers(times) || !is_numbers(energies))
        return REFUSE(x, MALFORMED, "iter_time and iter_energy must be lists of numbers");
    if (!x->job->served)
        return REFUSE(x, OUT_OF_ORDER, "the job has not fetched its schedule yet");
    if (json_array_size(times) && json_array_size(energies))
        LOG(x->protocol, "%s: rank %d reports %.6g s and %.6g J a step", x->job->id, rank,
            mean_of(times), mean_of(energies));
    return DONE;
}

/* A job's id follows a path that ends with a slash. */
static const struct {
    const char *method, *path;
    http_status (*handle)(exchange *x);
} routes[] = {{"POST", "/register_job", register_job},
              {"POST", "/register_rank/", register_rank},
              {"GET", "/schedule/", get_schedule},
              {"POST", "/result/", post_result}};

static http_status route(exchange *x)
{
    const sc_frequency_request *request = x->request;
    for (int i = 0; i < SC_COUNT(routes); i++) {
        const size_t length = strlen(routes[i].path);
        const bool has_job = routes[i].path[length - 1] == '/';
        if (strncmp(request->path, routes[i].path, length + !has_job) != 0)
            continue;
        if (strcmp(request->method, routes[i].method) != 0)
            return REFUSE(x, WRONG_METHOD, "use %s for %s", routes[i].method, routes[i].path);
        if (has_job) {
            x->job = find_job(x->protocol, request->path + length);
            if (!x->job)
                return REFUSE(x, NOT_FOUND, "no job has that id; POST /register_job first");
            x->job->heard_s = request->now_s;
        }
        if (strcmp(request->method, "POST") == 0) {
            json_error_t fault;
            x->body = json_loadb(request->body, request->body_bytes, JSON_DECODE_ANY, &fault);
            if (!json_is_object(x->body))
                return REFUSE(x, MALFORMED, "the body must be a JSON object%s%s",
                              x->body ? "" : ": ", x->body ? "" : fault.text);
        }
        return routes[i].handle(x);
    }
    return REFUSE(x, NOT_FOUND,
                  "no such route; there are /register_job, /register_rank/ID, /schedule/ID and "
                  "/result/ID");
}

void sc_protocol_handle(sc_protocol *protocol, const sc_frequency_request *request)
{
    exchange x = {.protocol = protocol, .request = request, .reply = json_null()};
    const http_status status = route(&x);
    if (status != DONE)
        refuse(protocol, request->caller, status, x.reason.message);
    else if (!x.held)
        protocol->host.answer(request->caller, DONE, x.reply);
    json_decref(x.reply);
    json_decref(x.body);
}

sc_protocol *sc_protocol_create(const sc_clock_lists *clocks, sc_protocol_host host)
{
    return sc_copy(&(sc_protocol){.clocks = clocks, .host = host}, 1, sizeof(sc_protocol));
}

void sc_protocol_free(sc_protocol *protocol)
{
    for (int i = 0; i < SC_MAX_JOBS; i++)
        drop_job(protocol, &protocol->jobs[i], UNAVAILABLE, "the server is stopping");
    free(protocol);
}
