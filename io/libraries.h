/* The versions of the libraries that read and write files. */
#ifndef SC_LIBRARIES_H
#define SC_LIBRARIES_H

char *sc_io_libraries(void); /* The caller frees it. */

#endif
