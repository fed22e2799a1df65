/* Lists of hosts as Slurm writes them: n1,gpu[01-04,07],r[1-2]n[1-8]. */
#ifndef SC_HOSTLIST_H
#define SC_HOSTLIST_H
#include <stdbool.h>

bool sc_hostlist_has(const char *list, const char *host);

/* The length of the list's first item, which is a name that may have ranges. */
int sc_hostlist_item_length(const char *list);

/* The caller frees it. */
char *sc_hostlist_join(const char *const *hosts, int count);

#endif
