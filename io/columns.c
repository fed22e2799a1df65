#include "io/columns.h"

#include "base/alloc.h"

#include <ctype.h>
#include <string.h>

enum { SHORTEST_FOR_TYPOS = 7 }; /* Shorter names are one slip from too many ordinary words. */

static sc_plain_name plain_name_of(const char *text, size_t length)
{
    sc_plain_name name = {{0}};
    for (size_t from = 0, to = 0; from < length && to + 1 < sizeof name.text; from++)
        if (isalnum((unsigned char)text[from]) || text[from] & 0x80)
            name.text[to++] = (char)tolower((unsigned char)text[from]);
    return name;
}

sc_plain_name sc_plain_name_of(const char *text)
{
    return plain_name_of(text, strlen(text));
}

static bool next_name(const char **list, sc_plain_name *out)
{
    if (!*list || !**list)
        return false;
    const size_t length = strcspn(*list, " ");
    *out = plain_name_of(*list, length);
    *list += length + strspn(*list + length, " ");
    return true;
}

bool sc_names_have(const char *list, const char *text)
{
    const sc_plain_name wanted = sc_plain_name_of(text);
    for (sc_plain_name name; next_name(&list, &name);)
        if (strcmp(name.text, wanted.text) == 0)
            return true;
    return false;
}

/* The unit that a heading ends with, if it is of the same kind as `like`; or NULL. */
static const char *unit_named(const char *ending, const char *like)
{
    static const struct {
        const char *unit, *names;
    } units[] = {{"s", "s sec secs seconds"},
                 {"ms", "ms msec milliseconds"},
                 {"us", "us usec \u00b5s \u03bcs microseconds"},
                 {"B", "b bytes"},
                 {"kB", "kb"},
                 {"KiB", "kib"},
                 {"MB", "mb"},
                 {"MiB", "mib"},
                 {"GB", "gb"},
                 {"GiB", "gib"}};
    for (int i = 0; i < SC_COUNT(units); i++)
        if (!strchr(units[i].unit, 'B') == !strchr(like, 'B') &&
            sc_names_have(units[i].names, ending))
            return units[i].unit;
    return NULL;
}

bool sc_column_has_name(const sc_column *column, const char *heading, const char **unit)
{
    *unit = column->unit;
    if (sc_names_have(column->name, heading) || sc_names_have(column->others, heading))
        return true;
    const sc_plain_name plain = sc_plain_name_of(heading);
    const char *stems = column->stems;
    /* "steps" and "iters" count steps, and are no times in seconds. */
    if (!strpbrk(heading, "_-([/ "))
        return false;
    for (sc_plain_name stem; next_name(&stems, &stem);)
        if (strncmp(plain.text, stem.text, strlen(stem.text)) == 0 &&
            (*unit = unit_named(plain.text + strlen(stem.text), column->unit)))
            return true;
    return false;
}

bool sc_is_one_slip_from(const char *typed, const char *name)
{
    while (*typed && *typed == *name)
        typed++, name++;
    if (!*typed || !*name)
        return strlen(typed) + strlen(name) == 1;
    const bool swapped = typed[0] == name[1] && typed[1] == name[0];
    return strcmp(typed + 1, name) == 0 || strcmp(typed, name + 1) == 0 ||
           strcmp(typed + 1, name + 1) == 0 || (swapped && strcmp(typed + 2, name + 2) == 0);
}

bool sc_column_resembles(const sc_column *column, const char *heading)
{
    const sc_plain_name typed = sc_plain_name_of(heading);
    /* The first letter is seldom the slip, and it tells cpus_per_node from gpus_per_node. */
    const char *lists[] = {column->name, column->others};
    for (int i = 0; i < SC_COUNT(lists); i++)
        for (sc_plain_name name; next_name(&lists[i], &name);)
            if (strlen(name.text) >= SHORTEST_FOR_TYPOS && typed.text[0] == name.text[0] &&
                sc_is_one_slip_from(typed.text, name.text))
                return true;
    return sc_names_have(column->unclear, heading);
}
