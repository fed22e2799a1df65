#include "base/suggest.h"

#include "base/arith.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST = 64 };

/* Levenshtein's, ignoring case, one row at a time. */
static int edit_distance(const char *a, const char *b, int b_length)
{
    int row[LONGEST + 1] = {0};
    for (int j = 0; j <= b_length; j++)
        row[j] = j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= b_length; j++) {
            const int swap =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = SC_MIN(swap, 1 + SC_MIN(row[j], row[j - 1]));
        }
    }
    return row[b_length];
}

void sc_suggestion_offer(sc_suggestion *suggestion, const char *name)
{
    const size_t length = strlen(suggestion->typed);
    if (length < 2 || length > LONGEST)
        return;
    int distance = edit_distance(name, suggestion->typed, (int)length);
    if (distance > 1 && strncmp(name, suggestion->typed, length) == 0)
        distance = 1; /* an abbreviation */
    if (distance <= 1 + (int)length / 4 && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}
