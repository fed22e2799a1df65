/* Replacing a file that several processes, on any hosts, replace too.
 *
 * The lock is a folder beside the file, since mkdir is atomic where flock is refused or covers one
 * node. Its owner writes the new file inside a subfolder of its own. Breaking a stale lock removes
 * that subfolder, so an owner that was only slow can no longer commit: it starts again, and
 * nobody's update is lost. */
#ifndef SC_LOCK_H
#define SC_LOCK_H
#include "base/error.h"

#include <stdbool.h>

typedef struct {
    char *file, *folder, *own_folder;
    char *draft; /* where the owner writes the new file */
} sc_lock;

/* On failure there is nothing to release. SC_ERR_INPUT: the folder is not writable. */
sc_status sc_lock_acquire(const char *file, double timeout_s, sc_lock *out, sc_error *err);

/* Puts the draft, on disk, in the file's place. False, with errno, on failure. */
bool sc_lock_commit(const sc_lock *lock);

bool sc_lock_was_broken(const sc_lock *lock);
void sc_lock_release(sc_lock *lock);

#endif
