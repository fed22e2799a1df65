/* Hardware descriptions: built-in names and users' JSON files. */
#ifndef SC_HARDWARE_FILE_H
#define SC_HARDWARE_FILE_H
#include "cluster/hardware.h"
#include "io/json.h"

/* Vendors' sizes are round, and the driver shows a few percent less: 79.1 GiB of "80GB". */
#define SC_NOMINAL_MARGIN 0.1

/* `source` is a built-in name, a file, or a name such as nvidia-smi gives. */
sc_status sc_hardware_load(const char *source, sc_hardware *out, sc_error *err);

/* The built-in of that chip, by any of its names, whose memory is nearest, resized. With 0 bytes
 * the name may give the size; else it is the largest. */
sc_status sc_hardware_find(const char *gpu, double memory_bytes, sc_hardware *out, sc_error *err);

/* Gives it that much memory, unless that is 0 or about what it has. */
void sc_hardware_resize(sc_hardware *hardware, double nominal_bytes);

/* In the format of the file. The caller owns the JSON. */
sc_status sc_hardware_from_json(json_t *document, sc_hardware *out, sc_error *err);
json_t *sc_hardware_json(const sc_hardware *hardware);

#endif
