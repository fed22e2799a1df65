/* What the readers of each benchmark share. For use inside io/logs/. */
#ifndef SC_LOG_READERS_H
#define SC_LOG_READERS_H
#include "base/map.h"
#include "io/logs/log.h"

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

#define SC_FOREIGN_TEST "plans do not use what it measures; docs/reference.md lists what serves"

/* The test that a heading describes: the last, or a new one if that has results already. */
sc_log_test *sc_log_heading(sc_log *log);
void sc_log_name_test(sc_log_test *test, const char *name); /* a title, or a program's path */

/* These concern the last test. It keeps the busbw / algbw that has the narrowest margin. */
void sc_log_add_point(sc_log *log, int line_number, sc_log_point point);
void sc_log_see_factor(sc_log *log, double factor, double margin);
void sc_log_fail_test(sc_log *log);

void sc_log_lose(sc_log_losses *losses, int line_number);

typedef struct {
    int rank;
    int64_t group, pid;
    sc_id host, device;
} sc_listed_rank;

/* Starts as {0}. NCCL_TESTS_SPLIT runs equal groups side by side, and the first stands for all. */
typedef struct {
    sc_map processes; /* by rank */
    sc_map devices;
    sc_map hosts; /* of the first group */
    int64_t group;
    int n_elsewhere, last_rank;
} sc_rank_list;

/* Also gives the test what the list says so far. */
void sc_rank_list_add(sc_rank_list *list, sc_listed_rank listed, sc_log_test *test);
void sc_rank_list_clear(sc_rank_list *list);

/* Each adds its benchmark's tests, and sets the kind if it sees a trace of one. */
void sc_log_read_nccl(const char *text, sc_log *log);
void sc_log_read_osu(const char *text, sc_log *log);

bool sc_log_is_nccl_json(const char *text);
sc_status sc_log_read_nccl_json(const char *text, sc_log *log, sc_error *err);

#endif
