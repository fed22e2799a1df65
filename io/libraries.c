#include "io/libraries.h"

#include "base/text.h"

#include <event2/event.h>
#include <hdf5.h>
#include <jansson.h>
#include <yaml.h>

char *sc_io_libraries(void)
{
    unsigned major = 0, minor = 0, release = 0;
    H5get_libversion(&major, &minor, &release);
    return sc_format("HDF5 %u.%u.%u, Jansson %s, libyaml %s, libevent %s", major, minor, release,
                     JANSSON_VERSION, yaml_get_version_string(), event_get_version());
}
