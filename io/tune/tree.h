/* Values of a JSON or YAML document, by dotted paths such as model_cfg.num_layers. */
#ifndef SC_TUNE_TREE_H
#define SC_TUNE_TREE_H
#include "base/text.h"
#include "io/json.h"

json_t *sc_tree_get(json_t *root, const char *path); /* Borrowed; NULL if missing or null. */

/* Takes the value, and makes the mappings on the way. NULL removes the key. */
void sc_tree_set(json_t *root, const char *path, json_t *value);

/* As sc_json_store. A missing value leaves *out as it is, and an error names the path. */
sc_status sc_tree_read(json_t *root, const char *path, sc_field_type type, void *out,
                       sc_error *err);
sc_status sc_tree_choice(json_t *root, const char *path, const char *const *names, int *out,
                         sc_error *err);

/* From 1 to `max`, and it may not be missing. */
sc_status sc_tree_size(json_t *root, const char *path, int max, int *out, sc_error *err);

/* Notes each key of the mapping at `path`, or "" for the root, that is not among `honoured`.
 * SC_ERR_INPUT: it is no mapping, or a key looks like a misspelling of one that is missing. */
sc_status sc_tree_check_keys(json_t *root, const char *path, const char *const *honoured,
                             sc_notes *notes, sc_error *err);

/* As Python prints it, but nothing for null. The caller frees it. */
char *sc_tree_spell(const json_t *value);

#endif
