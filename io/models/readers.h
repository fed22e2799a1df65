/* The two kinds of model file. Each reader appends the cutpoints to an empty model. */
#ifndef SC_MODEL_READERS_H
#define SC_MODEL_READERS_H
#include "io/json.h"
#include "model/model.h"

sc_status sc_read_config(json_t *config, sc_model *model, sc_error *err);   /* Hugging Face's */
sc_status sc_read_custom(json_t *document, sc_model *model, sc_error *err); /* our own */

#endif
