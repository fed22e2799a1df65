#include "kernels/rapl.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MAX_ZONES = 64 };

typedef struct {
    int zone;
    double last_uj, range_uj; /* It starts again from 0 at the second. */
} package;

struct sc_counter {
    const char *folder;
    package packages[MAX_ZONES];
    int n_packages;
    double total_j;
};

typedef struct {
    char text[64];
} line;

/* AMD's zones have Intel's name too. */
static sc_status read_line(const sc_counter *c, int zone, const char *name, line *out,
                           sc_error *err)
{
    char *path = sc_format("%s/intel-rapl:%d/%s", c->folder, zone, name);
    FILE *file = fopen(path, "r");
    sc_status status = SC_OK;
    if (!file || !fgets(out->text, sizeof out->text, file))
        status = sc_fail(
            err, SC_ERR_RUN, "cannot read %s: %s%s", path, file ? "it is empty" : strerror(errno),
            !file && errno == EACCES ? "; Linux keeps it for root, who can chmod it" : "");
    if (file)
        fclose(file);
    free(path);
    return status;
}

static sc_status read_number(const sc_counter *c, int zone, const char *name, double *out,
                             sc_error *err)
{
    line found;
    SC_TRY(read_line(c, zone, name, &found, err));
    *out = strtod(found.text, NULL);
    return SC_OK;
}

/* Other zones, such as "psys", count the packages again. */
static sc_status find_packages(sc_counter *c, sc_error *err)
{
    line name;
    for (int zone = 0; zone < MAX_ZONES && read_line(c, zone, "name", &name, err) == SC_OK;
         zone++) {
        if (strncmp(name.text, "package", strlen("package")) != 0)
            continue;
        package *p = &c->packages[c->n_packages++];
        p->zone = zone;
        SC_TRY(read_number(c, zone, "max_energy_range_uj", &p->range_uj, err));
        SC_TRY(read_number(c, zone, "energy_uj", &p->last_uj, err));
    }
    return c->n_packages
               ? SC_OK
               : sc_fail(err, SC_ERR_INPUT,
                         "%s has no RAPL counter, as is usual in a virtual machine", c->folder);
}

static sc_status open_counter(sc_device *device, const sc_device_info *info, sc_counter **out,
                              sc_error *err)
{
    (void)device, (void)info;
    const char *folder = getenv("STAGECUT_POWERCAP");
    *out = sc_alloc(1, sizeof **out);
    (*out)->folder = folder ? folder : "/sys/class/powercap";
    return find_packages(*out, err);
}

static void close_counter(sc_counter *counter)
{
    free(counter);
}

static sc_status read_counter(sc_counter *c, double *energy_j, sc_error *err)
{
    for (package *p = c->packages; p < c->packages + c->n_packages; p++) {
        double now_uj;
        SC_TRY(read_number(c, p->zone, "energy_uj", &now_uj, err));
        c->total_j += (now_uj - p->last_uj + (now_uj < p->last_uj ? p->range_uj : 0)) / 1e6;
        p->last_uj = now_uj;
    }
    *energy_j = c->total_j;
    return SC_OK;
}

static sc_status wait_asleep(sc_counter *counter, double duration_s, sc_error *err)
{
    (void)counter, (void)err;
    sc_clock_sleep(duration_s);
    return SC_OK;
}

const sc_meter_api sc_rapl_meter = {
    .open = open_counter, .close = close_counter, .read = read_counter, .wait = wait_asleep};
