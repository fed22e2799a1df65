#include "kernels/cpu/host.h"

#include "base/arith.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The rest of the first line of `path` that starts with `key`; empty if there is none. */
static void read_field(const char *path, const char *key, char *to, size_t size)
{
    char line[1024];
    FILE *file = fopen(path, "r");
    to[0] = '\0';
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0) {
            const char *value = line + strlen(key);
            value += strspn(value, " \t:");
            snprintf(to, size, "%.*s", (int)strcspn(value, "\n"), value);
            break;
        }
    if (file)
        fclose(file);
}

static int64_t read_count(const char *path, const char *key)
{
    char text[64];
    read_field(path, key, text, sizeof text);
    const int64_t count = strtoll(text, NULL, 10);
    return count > 0 ? count : INT64_MAX;
}

/* Slurm and containers limit memory somewhere on the way up from our own control group. */
static int64_t control_group_limit(void)
{
    char group[512], path[600];
    int64_t limit = read_count("/sys/fs/cgroup/memory/memory.limit_in_bytes", "");
    read_field("/proc/self/cgroup", "0::", group, sizeof group);
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.max", group);
        const int64_t here = read_count(path, "");
        limit = SC_MIN(limit, here);
    }
    return limit;
}

static int64_t total_bytes(void)
{
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

int64_t sc_host_available_bytes(void)
{
    const int64_t available = sc_mul(read_count("/proc/meminfo", "MemAvailable"), 1024);
    const int64_t limit = control_group_limit(), total = total_bytes();
    return SC_MIN(SC_MIN(available, limit), total);
}

void sc_host_describe(sc_device_info *info)
{
    read_field("/proc/cpuinfo", "model name", info->name, sizeof info->name);
    if (!info->name[0])
        snprintf(info->name, sizeof info->name, "CPU");
    /* Equal hosts differ by a few pages, and must still be one class. */
    const int64_t step = INT64_C(256) << 20, total = total_bytes();
    info->memory_bytes = SC_MAX(total / step, 1) * step;
}
