/* The JSON files under profiles/, compiled in. Each list ends with a NULL name. */
#ifndef SC_EMBEDDED_H
#define SC_EMBEDDED_H

typedef struct {
    const char *name, *json;
} sc_embedded;

extern const sc_embedded sc_embedded_models[], sc_embedded_hardware[];

#endif
