/* Hardware descriptions: built-in names and users' JSON files. */
#ifndef SC_HARDWARE_FILE_H
#define SC_HARDWARE_FILE_H
#include "cluster/hardware.h"
#include "io/json.h"

sc_status sc_hardware_load(const char *source, sc_hardware *out, sc_error *err);

/* In the format of the file. The caller owns it. */
json_t *sc_hardware_json(const sc_hardware *hardware);

#endif
