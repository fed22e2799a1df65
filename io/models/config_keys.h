/* What each key of a config.json sets. */
#ifndef SC_CONFIG_KEYS_H
#define SC_CONFIG_KEYS_H
#include "io/json.h"
#include "io/models/families.h"

/* Reads the keys that a family's row lists: from the file, else their defaults. */
sc_status sc_config_read_keys(const char *keys, json_t *file, sc_config *config, sc_error *err);

/* SC_ERR_INPUT: a default would stand in for a value that the file gives under a wrong name. */
sc_status sc_config_check_defaults(const sc_family *family, json_t *file, sc_error *err);

#endif
