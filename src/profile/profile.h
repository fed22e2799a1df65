/* A profile in memory: a growing set of observations, keyed by what ran and on which class of
 * device. Each row type is a table of the file; docs/reference.md describes the columns.
 * Ids are hashes of content, or random for runs, so that merging is a union of sets. */
#ifndef SC_PROFILE_H
#define SC_PROFILE_H
#include "base/collective.h"
#include "base/hash.h"
#include "base/stats.h"
#include "model/op.h"

#define SC_IMPORTED "imported" /* as a backend or a transport */

typedef enum { SC_ORIGIN_MEASURED, SC_ORIGIN_IMPORTED } sc_origin;
typedef enum { SC_RESULT_OK, SC_RESULT_OUT_OF_MEMORY, SC_RESULT_UNREACHABLE } sc_result;

/* What else ran meanwhile: nothing, or the reference transfer or the probe, to price overlap. */
typedef enum { SC_LOAD_QUIET, SC_LOAD_BUSY } sc_load;

typedef struct {
    sc_id id;
    double time_s; /* Unix time of its start; where observations repeat, the newest run wins */
    sc_origin origin;
    const char *version, *command, *job_id, *libraries;
    sc_id probe; /* the work that every rank timed, or 0 */
} sc_run_row;

typedef struct {
    sc_id id;
    const char *name;
    const char *definition; /* JSON; empty for an imported layer table */
} sc_model_row;

/* What a run set out to measure. seq_len is 0 for an imported layer table that does not say. */
typedef struct {
    sc_id run, model;
    sc_job settings;
} sc_job_row;

/* Which work stood for cutpoints first to last of a run's job. A row may precede its timings. */
typedef struct {
    sc_id run;
    int first, last;
    sc_shard shard;
    sc_id work, update; /* update is 0 if there is no optimizer step */
    int64_t parameters, saved_bytes, output_bytes;
} sc_layer_row;

typedef struct {
    sc_id id;
    const char *backend, *name, *library, *kernel; /* backend "imported" for a layer table */
    int revision, threads;
    int64_t memory_bytes; /* 0 if not known */
    double power_limit_w;
    bool shares_memory, synthetic;
} sc_class_row;

typedef struct {
    sc_id run, class_id;
    int rank, node; /* node counts a run's hosts from 0, as --gpus-per-node may have split them */
    const char *host, *uuid;
    int64_t context_bytes, transport_bytes;
    double launch_s;
} sc_device_row;

typedef struct {
    sc_id id; /* sc_hash_text(text) */
    const char *text;
} sc_work_row;

typedef struct {
    sc_id run, class_id, work;
    int rank;
    sc_pass pass;
    sc_load load;
    int attempt; /* from 0; a suspect probe or a noisy point is measured again */
    sc_result result;
    sc_stats stats;
    int64_t peak_bytes, workspace_bytes;
    sc_dtype precision;   /* what really ran */
    const char *fallback; /* a slower way that stood in, or empty */
    double clock_hz;
    int64_t throttle_reasons;
} sc_compute_row;

/* One member of a group that ran a collective. */
typedef struct {
    sc_id run;
    int group, rank;
} sc_group_row;

typedef struct {
    sc_id run;
    sc_id class_id; /* 0 if imported: it then serves every class */
    sc_collective operation;
    const char *transport; /* "mpi", "nccl", "p2p", "host" or "imported" */
    int from, to;          /* ranks of a send, one way; otherwise, or if not known, -1 */
    int group;             /* of a collective, or a send in its node's communicator; or -1 */
    int ranks, nodes;      /* a send has 2 ranks, on 1 node or 2 */
    int64_t bytes;
    sc_load load;
    int attempt;
    sc_result result;
    sc_stats stats;
} sc_transfer_row;

/* One pass of a work, repeated for window_s. Work 0 is one second of waiting. */
typedef struct {
    sc_id run, class_id, work;
    int rank;
    sc_pass pass;
    int clock_mhz; /* 0: not locked */
    int shared_by; /* the ranks that the counter covers, of which the others waited */
    double time_s, energy_j, window_s;
} sc_energy_row;

typedef struct sc_profile_store sc_profile_store;

/* Read the tables freely; add only through the functions below, which may move the rows. */
typedef struct {
    sc_run_row *runs;
    sc_model_row *models;
    sc_job_row *jobs;
    sc_layer_row *layers;
    sc_class_row *classes;
    sc_device_row *devices;
    sc_work_row *work;
    sc_compute_row *compute;
    sc_group_row *groups;
    sc_transfer_row *transfers;
    sc_energy_row *energy;
    int64_t n_runs, n_models, n_jobs, n_layers, n_classes, n_devices, n_work, n_compute, n_groups,
        n_transfers, n_energy;
    sc_profile_store *store; /* strings and indexes */
} sc_profile;

sc_profile *sc_profile_create(void);
void sc_profile_free(sc_profile *profile); /* Accepts NULL. */

/* Each copies the row and its strings, for which NULL means empty. A row whose key is there
 * already replaces the old one. */
void sc_profile_add_run(sc_profile *profile, sc_run_row row);
void sc_profile_add_job(sc_profile *profile, sc_job_row row);
void sc_profile_add_layer(sc_profile *profile, sc_layer_row row);
void sc_profile_add_device(sc_profile *profile, sc_device_row row);
void sc_profile_add_compute(sc_profile *profile, sc_compute_row row);
void sc_profile_add_group(sc_profile *profile, sc_group_row row);
void sc_profile_add_transfer(sc_profile *profile, sc_transfer_row row);
void sc_profile_add_energy(sc_profile *profile, sc_energy_row row);

/* These work out the id, and return it. */
sc_id sc_profile_add_model(sc_profile *profile, const char *name, const char *definition);
sc_id sc_profile_add_class(sc_profile *profile, sc_class_row row);
sc_id sc_profile_add_work(sc_profile *profile, const char *text);

/* Adds every row of `other`. */
void sc_profile_merge(sc_profile *profile, const sc_profile *other);

/* Borrowed; NULL if there is none. */
const sc_run_row *sc_profile_run(const sc_profile *profile, sc_id id);
const sc_model_row *sc_profile_model(const sc_profile *profile, sc_id id);
const sc_job_row *sc_profile_job(const sc_profile *profile, sc_id run);
const sc_class_row *sc_profile_class(const sc_profile *profile, sc_id id);
const sc_device_row *sc_profile_device(const sc_profile *profile, sc_id run, int rank);

/* The row that adding this one would replace. */
const sc_layer_row *sc_profile_layer(const sc_profile *profile, const sc_layer_row *like);
const sc_compute_row *sc_profile_compute(const sc_profile *profile, const sc_compute_row *like);
const sc_transfer_row *sc_profile_transfer(const sc_profile *profile, const sc_transfer_row *like);

double sc_profile_run_time(const sc_profile *profile, sc_id run); /* 0 if there is no such run */

#endif
