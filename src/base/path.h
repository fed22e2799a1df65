/* Paths and folders. */
#ifndef SC_PATH_H
#define SC_PATH_H
#include "base/error.h"

/* `relative`, from the folder of the running executable with links resolved. The caller frees it.
 */
char *sc_path_beside_program(const char *relative);

/* Makes the folders that lead to a file. SC_ERR_INPUT: one cannot be made. */
sc_status sc_path_make_folders(const char *file, sc_error *err);

#endif
