#include "base/path.h"

#include "base/alloc.h"
#include "base/text.h"

#include <string.h>

char *sc_path_beside_program(const char *relative)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return sc_strdup(relative);
    char *path = sc_format("%.*s/%s", (int)(strrchr(program, '/') - program), program, relative);
    free(program);
    return path;
}
