/* Other people's measurements, turned into rows of a profile. */
#ifndef SC_IMPORT_H
#define SC_IMPORT_H
#include "io/logs/log.h"
#include "profile/profile.h"

typedef struct {
    const char *model;   /* names a layer table; NULL: the file's name does */
    sc_job job;          /* what a layer table was measured with, as far as it is known */
    sc_log_flags flags;  /* what a log may not say */
    const char *command; /* for the record */
} sc_import_options;

/* A file, and what it turned out to be. Starts as {.path = ...}. */
typedef struct {
    const char *path;
    const char *kind; /* such as "layer table" */
    sc_notes tests;   /* of a log: "all_reduce on 8 ranks in 1 node" */
    sc_notes warnings;
} sc_import_report;

/* Recognises each file by its content as a layer table, a link table, a graph, a benchmark's log
 * or a profile, and adds its rows. Importing the same file again changes nothing but its date. The
 * caller frees the reports, also on failure. */
sc_status sc_import_files(sc_import_report *files, int count, const sc_import_options *options,
                          sc_profile *profile, sc_error *err);
void sc_import_report_free(sc_import_report *report);

#endif
