/* One rank's side of the protocol in io/energy/protocol.h. */
#ifndef SC_FREQUENCY_CLIENT_H
#define SC_FREQUENCY_CLIENT_H
#include "base/error.h"
#include "energy/clocks.h"

/* Each call is one request, and waits at most timeout_s. SC_ERR_INPUT: the URL is bad, or the
 * server refuses; SC_ERR_RUN: it cannot be reached, or its answer makes no sense. */
typedef struct {
    const char *url; /* http://HOST:PORT */
    double timeout_s;
    char job_id[256];
    int rank;
} sc_frequency_client;

typedef struct {
    int dp, pp, tp;
} sc_job_axes;

/* One rank calls it. It sets job_id, which the others need too. */
sc_status sc_client_register_job(sc_frequency_client *client, sc_job_axes degrees, sc_error *err);
sc_status sc_client_register_rank(const sc_frequency_client *client, sc_job_axes place,
                                  const int *clocks_mhz, int n_clocks, sc_error *err);

/* Returns once all ranks have asked. The caller frees out->items, also on failure. */
sc_status sc_client_fetch(const sc_frequency_client *client, sc_clock_list *out, sc_error *err);

/* `energies_j` is NULL where they could not be read. */
sc_status sc_client_report(const sc_frequency_client *client, const double *times_s,
                           const double *energies_j, int n_steps, sc_error *err);

#endif
