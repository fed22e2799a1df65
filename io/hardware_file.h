/* Hardware descriptions: built-in names and users' JSON files. */
#ifndef SC_HARDWARE_FILE_H
#define SC_HARDWARE_FILE_H
#include "cluster/hardware.h"
#include "io/json.h"

sc_status sc_hardware_load(const char *source, sc_hardware *out, sc_error *err);

/* The built-in of that chip, by any of its names, whose memory is nearest. With 0 bytes the name
 * may give the size; else it is the largest. */
sc_status sc_hardware_find(const char *gpu, double memory_bytes, sc_hardware *out, sc_error *err);

/* In the format of the file. The caller owns the JSON. */
sc_status sc_hardware_from_json(json_t *document, sc_hardware *out, sc_error *err);
json_t *sc_hardware_json(const sc_hardware *hardware);

#endif
