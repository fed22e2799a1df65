/* A log's lines as words, without colours and launchers' labels. For use inside io/logs/. */
#ifndef SC_LOG_LINES_H
#define SC_LOG_LINES_H
#include <stdbool.h>
#include <stdint.h>

enum { SC_MAX_WORDS = 40 };

/* Starts as {.rest = text}. */
typedef struct {
    const char *rest;
    int number;
    char text[1024];
    const char *words[SC_MAX_WORDS];
    int n_words;
} sc_log_line;

bool sc_log_next_line(sc_log_line *line);
const char *sc_log_word(const sc_log_line *line, int at);   /* empty if there is none */
int sc_log_find(const sc_log_line *line, const char *word); /* -1 if it is not there */

/* -1 unless the word is a number that is not negative, or such a whole number. */
double sc_log_real(const sc_log_line *line, int at);
int64_t sc_log_whole(const sc_log_line *line, int at);

#endif
