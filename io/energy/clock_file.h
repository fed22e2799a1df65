/* The freqs_pipeline_*.py files that Zeus's server loads: a Python literal, with a list of
 * ('forward', MHz) pairs for each stage. */
#ifndef SC_CLOCK_FILE_H
#define SC_CLOCK_FILE_H
#include "energy/frontier.h"

bool sc_is_clock_file(const char *text);

/* Parses it as data, and never runs it. The caller frees *out, which is empty on failure. */
sc_status sc_clock_file_parse(const char *text, sc_clock_lists *out, sc_error *err);

/* As in Zeus, a higher number is faster. The caller frees it. */
char *sc_clock_file_path(const char *folder, const sc_frontier *frontier, int point);

/* SC_ERR_INPUT: the folder holds the files of an earlier frontier. */
sc_status sc_frontier_check_folder(const char *folder, sc_error *err);

/* A file for each point, frontier.csv to list them, and stage_profile.csv: all or none, and
 * no more open than `source`. Replaces nothing. */
sc_status sc_frontier_save(const sc_frontier *frontier, const sc_energy_table *table,
                           const char *folder, const char *source, sc_error *err);

#endif
