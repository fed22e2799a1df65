#include "base/hash.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

sc_id sc_hash_bytes(sc_id hash, const void *bytes, size_t count)
{
    const unsigned char *byte = bytes;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ byte[i]) * UINT64_C(0x100000001b3);
    return hash;
}

sc_id sc_hash_text(const char *text)
{
    return sc_hash_bytes(SC_HASH_START, text, strlen(text));
}

uint64_t sc_random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

double sc_random_unit(uint64_t *state)
{
    return (double)(sc_random_next(state) >> 11) * 0x1p-53;
}

int64_t sc_random_below(uint64_t *state, int64_t limit)
{
    return (int64_t)(sc_random_next(state) % (uint64_t)limit);
}

sc_id sc_random_id(void)
{
    sc_id id;
    if (getentropy(&id, sizeof id) != 0) { /* Linux has had it since 3.17. */
        perror("stagecut: getentropy");
        abort();
    }
    return id | 1;
}
