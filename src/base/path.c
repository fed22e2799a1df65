#include "base/path.h"

#include "base/alloc.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *sc_path_beside_program(const char *relative)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return sc_strdup(relative);
    char *path = sc_format("%.*s/%s", (int)(strrchr(program, '/') - program), program, relative);
    free(program);
    return path;
}

sc_status sc_path_make_folders(const char *file, sc_error *err)
{
    char *path = sc_strdup(file);
    sc_status status = SC_OK;
    for (char *end = path[0] ? strchr(path + 1, '/') : NULL; end && status == SC_OK;
         end = strchr(end + 1, '/')) {
        *end = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST && access(path, F_OK) != 0)
            status = sc_fail(err, SC_ERR_INPUT,
                             "cannot make the folder %s: %s; choose another place with -o", path,
                             strerror(errno));
        *end = '/';
    }
    free(path);
    return status;
}
