/* The frequency server: io/energy/protocol.h over HTTP. */
#ifndef SC_FREQUENCY_SERVER_H
#define SC_FREQUENCY_SERVER_H
#include "base/error.h"
#include "energy/clocks.h"

typedef struct sc_server sc_server;

/* Listens on "PORT", "HOST:PORT" or "[HOST]:PORT"; on loopback if there is no host, and on a free
 * port for 0. The caller frees *out, also on failure. */
sc_status sc_server_open(const char *address, sc_server **out, sc_error *err);
void sc_server_free(sc_server *server); /* Accepts NULL. */

bool sc_server_is_private(const sc_server *server); /* Only this host can reach it. */

/* Until SIGINT or SIGTERM. Its first line of log has the URL. */
void sc_server_run(sc_server *server, const sc_clock_lists *clocks, void (*log)(const char *line));

#endif
