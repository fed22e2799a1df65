/* Reading models: built-in names, Hugging Face config.json files and our own format. */
#ifndef SC_MODEL_FILE_H
#define SC_MODEL_FILE_H
#include "model/model.h"

/* `source` is a file, a folder with a config.json, a built-in name or a model id in the local
 * Hugging Face cache. The caller frees *out, which is NULL on failure. */
sc_status sc_model_load(const char *source, sc_model **out, sc_error *err);

/* From a model's `definition`, as profiles and plans carry it. */
sc_status sc_model_parse(const char *name, const char *definition, sc_model **out, sc_error *err);

#endif
