/* The JSON files under profiles/, compiled in. Each list ends with a NULL name. */
#ifndef SC_EMBEDDED_H
#define SC_EMBEDDED_H

typedef struct {
    const char *name, *json;
} sc_embedded;

extern const sc_embedded sc_embedded_models[], sc_embedded_hardware[];

/* In any letter case. NULL if there is none. */
const sc_embedded *sc_embedded_find(const sc_embedded *files, const char *name);

/* The remedy for a name that was not found. The caller frees it. */
char *sc_embedded_hint(const sc_embedded *files, const char *typed);

#endif
