/* PipeDream's conf.json: which ranks run each stage, and how far ahead. */
#ifndef SC_CONF_FILE_H
#define SC_CONF_FILE_H
#include "base/units.h"

#include <jansson.h>

typedef struct {
    sc_ints stage_of_module; /* the last module is the loss */
    int n_stages;
    sc_ints *ranks;          /* for each stage, as are the next two */
    int *replicas, *warmups; /* the second: the runtime's own unless the file states them */
} sc_conf;

/* With no modules and no ranks yet. */
sc_conf sc_conf_create(int n_stages);
void sc_conf_free(sc_conf *conf);

/* The caller frees *out, also on failure. */
sc_status sc_conf_read(const char *path, sc_conf *out, sc_error *err);

/* Always with a stage_to_depth_map. The caller owns it. */
json_t *sc_conf_json(const sc_conf *conf);

#endif
