/* Hashes and seeded random numbers. Profiles store these hashes, so they must never change. */
#ifndef SC_HASH_H
#define SC_HASH_H
#include <stddef.h>
#include <stdint.h>

typedef uint64_t sc_id;

/* 64-bit FNV-1a. Start from SC_HASH_START and feed each result back in. */
#define SC_HASH_START UINT64_C(0xcbf29ce484222325)
sc_id sc_hash_bytes(sc_id hash, const void *bytes, size_t count);
sc_id sc_hash_text(const char *text);

/* SplitMix64. Any value is a good seed. */
uint64_t sc_random_next(uint64_t *state);
double sc_random_unit(uint64_t *state);                  /* in [0, 1) */
int64_t sc_random_below(uint64_t *state, int64_t limit); /* in [0, limit) */

/* Differs between calls, processes and hosts, and is never 0. */
sc_id sc_random_id(void);

#endif
