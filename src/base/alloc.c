#include "base/alloc.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

void *sc_or_abort(void *memory)
{
    if (!memory) {
        fputs("stagecut: out of host memory\n", stderr);
        abort();
    }
    return memory;
}

void *sc_alloc(int64_t count, size_t size)
{
    assert(count >= 0 && size > 0);
    return sc_or_abort(calloc(count > 0 ? (size_t)count : 1, size));
}

void *sc_copy(const void *items, int64_t count, size_t size)
{
    void *copy = sc_alloc(count, size);
    if (count > 0)
        memcpy(copy, items, (size_t)count * size);
    return copy;
}

char *sc_strdup(const char *text)
{
    return sc_copy(text, (int64_t)strlen(text) + 1, 1);
}

void *sc_grow(void *items, int64_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if (items && (count & (count - 1)) != 0)
        return items;
    size_t bytes;
    if (__builtin_mul_overflow(count > 0 ? 2 * (size_t)count : 1, size, &bytes))
        return sc_or_abort(NULL);
    return sc_or_abort(realloc(items, bytes));
}

void *sc_alloc_growing(int64_t count, size_t size)
{
    int64_t room = 1;
    while (room < count)
        room *= 2;
    return sc_alloc(room, size);
}
