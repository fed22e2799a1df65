/* Lays out buffers in one allocation, so that those never live together share their memory. */
#ifndef SC_ARENA_H
#define SC_ARENA_H
#include "model/lifetime.h"

typedef struct {
    int64_t bytes; /* 0: no buffer */
    sc_span life;
    int64_t offset;
} sc_slot;

/* Sets each slot's offset, a multiple of `alignment`, and gives the size of the whole. */
int64_t sc_arena_lay_out(sc_slot *slots, int n_slots, int64_t alignment);

#endif
