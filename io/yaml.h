/* YAML, read into and written from Jansson's values. Plain scalars are typed as OmegaConf does. */
#ifndef SC_YAML_H
#define SC_YAML_H
#include "io/json.h"

enum { SC_YAML_MAX_DEPTH = 64, SC_YAML_MAX_VALUES = 100000, SC_YAML_MAX_BYTES = 4 << 20 };

/* One mapping, with aliases and merge keys written out. The limits count it in that form. The
 * caller owns *out, which is NULL on failure. */
sc_status sc_yaml_parse(const char *text, json_t **out, sc_error *err);
sc_status sc_yaml_read(const char *path, json_t **out, sc_error *err); /* Errors name the path. */

char *sc_yaml_text(json_t *document); /* The caller frees it. */

#endif
