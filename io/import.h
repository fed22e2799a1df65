/* Other people's measurements, turned into rows of a profile. */
#ifndef SC_IMPORT_H
#define SC_IMPORT_H
#include "io/logs/log.h"
#include "profile/profile.h"

typedef struct {
    const char *model;   /* names a layer table; NULL: the file's name does */
    sc_job job;          /* what a layer table was measured with, as far as it is known */
    sc_log_facts facts;  /* what a log may not say */
    const char *command; /* for the record */
} sc_import_options;

/* What a file turned out to be. */
typedef struct {
    const char *kind; /* such as "layer table" */
    sc_notes tests;   /* of a log: "all_reduce on 8 ranks in 1 node" */
    sc_notes warnings;
} sc_import_report;

/* Recognises a layer table, a link table, a graph, a benchmark's log or a profile by its content,
 * and adds its rows. Importing the same file again changes nothing but its date. The caller frees
 * *report, also on failure. */
sc_status sc_import_file(const char *path, const sc_import_options *options, sc_profile *profile,
                         sc_import_report *report, sc_error *err);
void sc_import_report_free(sc_import_report *report);

#endif
