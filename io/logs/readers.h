/* What the readers of each benchmark share. For use inside io/logs/. */
#ifndef SC_LOG_READERS_H
#define SC_LOG_READERS_H
#include "io/logs/log.h"

enum { SC_MAX_WORDS = 32 };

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

/* The test that a heading describes: the last, or a new one if that has results already. */
sc_log_test *sc_log_heading(sc_log *log);
void sc_log_add_point(sc_log *log, const sc_log_line *line, sc_log_point point);
void sc_log_skip(sc_log *log, int line_number);

/* Each adds its benchmark's tests, and sets the kind if it sees a trace of one. */
void sc_log_read_nccl(const char *text, sc_log *log);
void sc_log_read_osu(const char *text, sc_log *log);

#endif
