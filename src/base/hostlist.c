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
    char *digits = sc_format("%.*s", (int)width, number);
    const long value = strtol(digits, NULL, 10);
    free(digits);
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

/* A bracket takes the host's digits, but for those that the item spells out after it. */
static bool item_has(const char *item, size_t length, const char *host, size_t host_length)
{
    const char *end = item + length, *host_end = host + host_length;
    while (item < end && host < host_end) {
        const char *close = *item == '[' ? memchr(item, ']', (size_t)(end - item)) : NULL;
        if (!close) {
            if (*item++ != *host++)
                return false;
            continue;
        }
        const size_t digits = strspn(host, DIGITS), spelt = strspn(close + 1, DIGITS);
        if (digits <= spelt || !in_ranges(item + 1, host, digits - spelt))
            return false;
        host += digits - spelt;
        item = close + 1;
    }
    return item == end && host == host_end;
}

bool sc_hostlist_has(const char *list, const char *host)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = (size_t)sc_hostlist_item_length(list);
        /* Slurm's names mostly lack the domain. */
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
