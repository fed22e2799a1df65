#include "io/libraries.h"

#include "base/text.h"
#include "io/profile_file.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <event2/event.h>
#include <jansson.h>
#include <pcre2.h>
#include <utf8proc.h>
#include <yaml.h>

char *sc_io_libraries(void)
{
    char *hdf5 = sc_profile_library_version();
    /* uchardet has no way to tell its version. */
    char *all =
        sc_format("%s, Jansson %s, libyaml %s, libevent %s, PCRE2 %d.%d, utf8proc %s, uchardet",
                  hdf5, JANSSON_VERSION, yaml_get_version_string(), event_get_version(),
                  PCRE2_MAJOR, PCRE2_MINOR, utf8proc_version());
    free(hdf5);
    return all;
}
