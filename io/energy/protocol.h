/* Zeus's pipeline frequency protocol, without its sockets: jobs, their ranks, and who waits.
 *
 *     POST /register_job         -> the job's id
 *     POST /register_rank/ID
 *     GET  /schedule/ID?rank=R   -> R's clocks, once every rank has asked
 *     POST /result/ID */
#ifndef SC_FREQUENCY_PROTOCOL_H
#define SC_FREQUENCY_PROTOCOL_H
#include "energy/clocks.h"

#include <jansson.h>
#include <stddef.h>

enum { SC_MAX_JOBS = 64, SC_MAX_WAITING = 1 << 16, SC_JOB_IDLE_S = 600 };

typedef struct {
    const char *method, *path; /* the path is decoded */
    const char *rank;          /* from the query, or NULL */
    const char *body;
    size_t body_bytes;
    double now_s; /* Unix time */
    void *caller;
} sc_frequency_request;

typedef struct {
    /* Every request's caller gets exactly one, at once or later. The body is borrowed. */
    void (*answer)(void *caller, int status, const json_t *body);
    void (*log)(const char *line);
    int most_waiting;
} sc_protocol_host;

typedef struct sc_protocol sc_protocol;

/* The clocks, a list for each pipeline rank or for each rank, outlive it. */
sc_protocol *sc_protocol_create(const sc_clock_lists *clocks, sc_protocol_host host);
void sc_protocol_free(sc_protocol *protocol); /* Answers those who still wait. */

void sc_protocol_handle(sc_protocol *protocol, const sc_frequency_request *request);

json_t *sc_clock_list_json(const sc_clock_list *list); /* [["forward", 1410], ...] */

#endif
