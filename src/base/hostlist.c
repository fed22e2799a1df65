#include "base/hostlist.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

int sc_hostlist_item_length(const char *list)
{
    int length = 0;
    for (bool inside = false; list[length] && (inside || list[length] != ','); length++)
        inside = list[length] == '[' || (inside && list[length] != ']');
    return length;
}

/* `ranges` follows the bracket. A number is as wide as its range's start, or wider without a 0. */
static bool in_ranges(const char *ranges, const char *number, size_t width)
{
    const long value = strtol(number, NULL, 10);
    for (const char *at = ranges; strspn(at, DIGITS) > 0; at++) {
        char *end;
        const size_t padded = strspn(at, DIGITS);
        const long first = strtol(at, &end, 10),
                   last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (first <= value && value <= last &&
            (width == padded || (width > padded && number[0] != '0')))
            return true;
        at = end;
        if (*at != ',')
            break;
    }
    return false;
}

static bool item_has(const char *item, size_t length, const char *host, size_t host_length)
{
    const char *open = memchr(item, '[', length), *close = memchr(item, ']', length);
    if (!open || !close || close < open)
        return length == host_length && strncmp(item, host, length) == 0;
    const size_t before = (size_t)(open - item), after = (size_t)(item + length - close - 1);
    if (host_length <= before + after || strncmp(item, host, before) != 0 ||
        strncmp(close + 1, host + host_length - after, after) != 0)
        return false;
    const size_t width = host_length - before - after;
    return strspn(host + before, DIGITS) == width && in_ranges(open + 1, host + before, width);
}

bool sc_hostlist_has(const char *list, const char *host)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = (size_t)sc_hostlist_item_length(list);
        /* Slurm's names lack the domain. */
        if (item_has(list, length, host, strlen(host)) ||
            item_has(list, length, host, strcspn(host, ".")))
            return true;
    }
    return false;
}

char *sc_hostlist_join(const char *const *hosts, int count)
{
    sc_text list = {0};
    for (int i = 0; i < count; i++)
        sc_text_add(&list, "%s%s", i ? "," : "", hosts[i]);
    return sc_text_take(&list);
}
