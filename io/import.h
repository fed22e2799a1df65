/* Other people's measurements, turned into rows of a profile. */
#ifndef SC_IMPORT_H
#define SC_IMPORT_H
#include "base/error.h"
#include "profile/profile.h"

typedef struct {
    const char *model;   /* names a layer table; NULL: the file's name does */
    sc_job job;          /* what a layer table was measured with, as far as it is known */
    const char *command; /* for the record */
} sc_import_options;

/* Recognises a layer table, a link table or a profile by its content, and adds its rows. *kind
 * says which it was. Importing the same file again changes nothing but its date. */
sc_status sc_import_file(const char *path, const sc_import_options *options, sc_profile *profile,
                         const char **kind, sc_error *err);

#endif
