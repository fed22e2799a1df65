/* Where this program's own files are. */
#ifndef SC_PATH_H
#define SC_PATH_H

/* `relative`, from the folder of the running executable with links resolved. The caller frees it.
 */
char *sc_path_beside_program(const char *relative);

#endif
