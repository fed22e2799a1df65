#include "tests/cluster/scratch.h"

#include "base/text.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int enter_scratch(void **state)
{
    const char *parent = getenv("TMPDIR");
    *state = sc_format("%s/stagecut.XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_one(const char *path, const struct stat *found, int kind, struct FTW *place)
{
    (void)found, (void)kind, (void)place;
    return remove(path);
}

int leave_scratch(void **state)
{
    const int result = chdir("/") == 0 ? nftw(*state, remove_one, 8, FTW_DEPTH | FTW_PHYS) : -1;
    free(*state);
    return result;
}

int count_files(void)
{
    glob_t found = {0};
    glob("*", GLOB_PERIOD, NULL, &found);
    const int count = (int)found.gl_pathc - 2; /* . and .. */
    globfree(&found);
    return count;
}
