/* Perseus's stage table: stage,instruction,frequency,time,energy, in MHz, seconds and joules. */
#ifndef SC_ENERGY_TABLE_FILE_H
#define SC_ENERGY_TABLE_FILE_H
#include "base/error.h"
#include "energy/table.h"

/* Zeus's own writer has a row for each rank: a stage then takes its slowest rank's time and the sum
 * of their joules. The caller frees *out, which is NULL on failure. An error names the line. */
sc_status sc_energy_table_parse(const char *text, sc_energy_table **out, sc_error *err);

char *sc_energy_table_text(const sc_energy_table *table); /* The caller frees it. */

#endif
