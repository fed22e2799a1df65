/* "Did you mean ...?": the known name nearest to a mistyped one. */
#ifndef SC_SUGGEST_H
#define SC_SUGGEST_H

/* Starts as {.typed = ...}. `best` stays NULL while nothing offered is near enough. */
typedef struct {
    const char *typed, *best;
    int distance;
} sc_suggestion;

void sc_suggestion_offer(sc_suggestion *suggestion, const char *name);

#endif
