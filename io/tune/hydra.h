/* Hydra's configurations: a `defaults` list that pulls in other files, and ${a.b} references. */
#ifndef SC_TUNE_HYDRA_H
#define SC_TUNE_HYDRA_H
#include "io/json.h"

/* The caller owns what these give, also on failure. */

/* A verbatim document, as in io/yaml.h, and the path of the file in it that the fewest may read. */
sc_status sc_hydra_compose(const char *path, json_t **out, char **most_private, sc_error *err);

/* A reference to nothing, or to a resolver other than oc.env, stays as text: no code runs. */
sc_status sc_hydra_resolve(json_t *document, json_t **out, sc_error *err);

#endif
