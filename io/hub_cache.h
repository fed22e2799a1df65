/* The local cache of Hugging Face's hub. Nothing is downloaded. */
#ifndef SC_HUB_CACHE_H
#define SC_HUB_CACHE_H
#include "base/error.h"

/* The config.json of owner/name: of its main revision, else of the only one there is. The caller
 * frees *out, which is NULL if there is none. SC_ERR_INPUT: there are several, and none is main. */
sc_status sc_hub_cache_find(const char *id, char **out, sc_error *err);

#endif
