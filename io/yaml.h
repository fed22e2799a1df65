/* YAML, read into and written from Jansson's values. Plain scalars are typed as OmegaConf does. */
#ifndef SC_YAML_H
#define SC_YAML_H
#include "io/json.h"

enum { SC_YAML_MAX_DEPTH = 64, SC_YAML_MAX_VALUES = 100000, SC_YAML_MAX_BYTES = 4 << 20 };

/* One mapping, with aliases and merge keys written out. The limits count it in that form. The
 * caller owns *out, which is NULL on failure. */
sc_status sc_yaml_parse(const char *text, json_t **out, sc_error *err);

/* The same from a file, for writing back. Loaders disagree on what 010, 1e-5, 1:30 or `on` are, so
 * such keys and values stay as they were spelled, until sc_yaml_typed. Errors name the path. */
sc_status sc_yaml_read_verbatim(const char *path, json_t **out, sc_error *err);
json_t *sc_yaml_typed(json_t *verbatim); /* The caller owns the copy. */

char *sc_yaml_text(json_t *document); /* Of either form. The caller frees it. */

#endif
