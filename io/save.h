/* The one way in which a command writes a user's file.
 *
 * The text goes to a draft beside the file, which is then renamed, so a reader or a kill finds the
 * old file or the new one. A symbolic link is followed, also to a file that is not there yet. A
 * file that is replaced keeps its owner, group, mode and ACL. A read-only file is never replaced,
 * not even by root. */
#ifndef SC_SAVE_H
#define SC_SAVE_H
#include "base/text.h"

#include <stdbool.h>

typedef struct {
    const char *path, *text;
    const char *source; /* the file that it is made from, or NULL; a new file is no more open */
    /* A file in the way that does not start with this is someone's work, and is refused. NULL if
     * the caller has checked, or keeps it. */
    const char *mark;
    bool keeps_earlier; /* a different file in the way stays as PATH.1, PATH.2, ... with a note */
    bool executable;
    const char *like; /* or NULL; the file whose owner, group and mode it takes instead */
} sc_file;

/* Saves all of them or none, and makes their folders. A failure leaves nothing behind. `notes` may
 * be NULL. SC_ERR_INPUT: a path is not ours to write. SC_ERR_RUN: there is no room. */
sc_status sc_save(const sc_file *files, int count, sc_notes *notes, sc_error *err);

/* Whether sc_save would replace what is at the path, for a check before long work. */
sc_status sc_save_check(const char *path, const char *mark, sc_error *err);

/* Of two sources, the one that fewer may read. The first may be NULL. */
const char *sc_save_more_private(const char *a, const char *b);

/* The parts, for files that a library or another program fills. */

char *sc_save_target(const char *path); /* Where its links lead. The caller frees it. */

char *sc_save_spare_name(const char *path); /* PATH.1, or the next that is free. Likewise. */

/* Creates `draft` with the access of `replaced`, or if there is no such file, no more open than
 * `source`. Either may be NULL. Gives a descriptor to write to, or -1 with errno. */
int sc_save_open(const char *draft, const char *replaced, const char *source, bool executable);

/* Takes from a new file or folder what `source` does not grant. False, with errno, on failure. */
bool sc_save_restrict(int descriptor, const char *source);

const char *sc_save_remedy(int problem); /* for an errno */

#endif
