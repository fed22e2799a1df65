/* Text files, read whole. Every text reader starts here, and every writer in io/save.h. */
#ifndef SC_TEXT_FILE_H
#define SC_TEXT_FILE_H
#include "base/error.h"

/* Gives UTF-8 with LF line ends and no byte-order mark, from UTF-8, UTF-16, Windows-1252, or
 * an encoding of another script that uchardet names.
 * The caller frees *out, which is NULL on failure. SC_ERR_INPUT, naming the path: the file is
 * missing, unreadable, empty, too large or not text. */
sc_status sc_text_file_read(const char *path, char **out, sc_error *err);

#endif
