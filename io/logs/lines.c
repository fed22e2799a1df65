#include "io/logs/lines.h"

#include "base/limits.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool sc_log_next_line(sc_log_line *line)
{
    if (!*line->rest)
        return false;
    const size_t length = strcspn(line->rest, "\n");
    snprintf(line->text, sizeof line->text, "%.*s", (int)length, line->rest);
    line->rest += length + (line->rest[length] == '\n');
    line->number++;
    line->n_words = 0;
    sc_strip_colours(line->text);
    /* mpirun --tag-output leaves no blank after its label. */
    char *label = strstr(line->text, "<stdout>:"), *rest = NULL;
    for (char *word = strtok_r(label ? strchr(label, ':') + 1 : line->text, " \t", &rest);
         word && line->n_words < SC_MAX_WORDS; word = strtok_r(NULL, " \t", &rest))
        line->words[line->n_words++] = word;
    return true;
}

const char *sc_log_word(const sc_log_line *line, int at)
{
    return at >= 0 && at < line->n_words ? line->words[at] : "";
}

int sc_log_find(const sc_log_line *line, const char *word)
{
    for (int at = 0; at < line->n_words; at++)
        if (strcmp(line->words[at], word) == 0)
            return at;
    return -1;
}

double sc_log_real(const sc_log_line *line, int at)
{
    const char *word = sc_log_word(line, at);
    char *end;
    const double value = strtod(word, &end);
    return isdigit((unsigned char)word[0]) && !*end && value <= (double)SC_MAX_WORK_BYTES ? value
                                                                                          : -1;
}

int64_t sc_log_whole(const sc_log_line *line, int at)
{
    const char *word = sc_log_word(line, at);
    return word[strspn(word, "0123456789")] ? -1 : (int64_t)sc_log_real(line, at);
}
