/* Slow devices and links: those that stand out from their peers in one run. */
#ifndef SC_HEALTH_H
#define SC_HEALTH_H
#include "profile/profile.h"

/* A slowdown is time over the typical time of the class or tier. `confirmed`: it was measured
 * again and was slow again. What was slow at first and not again is not listed. */
typedef struct {
    int rank;
    const char *host;
    double slowdown;
    bool confirmed;
} sc_slow_device;

typedef struct {
    int from, to;
    const char *from_host, *to_host;
    bool between_nodes;
    int64_t bytes; /* the message size that showed it */
    double slowdown;
    bool confirmed;
    const char *bad_host; /* if this is one of a host's many slow links; NULL if the link alone */
} sc_slow_link;

/* Strings are borrowed from the profile. */
typedef struct {
    sc_slow_device *devices;
    sc_slow_link *links;
    const char **exclude; /* hosts whose absence leaves nothing slow */
    int n_devices, n_links, n_exclude;
} sc_health;

/* The newest run that has probes or measured sends, or 0. */
sc_id sc_health_newest_run(const sc_profile *profile);

/* Devices are judged by the forward pass of the run's probe, and links by their largest common
 * size, both with a quiet background. The caller frees the result. */
sc_health sc_health_of(const sc_profile *profile, sc_id run);
void sc_health_free(sc_health *health);

#endif
