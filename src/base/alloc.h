/* Host memory. Sizes are checked where input enters, so running out here aborts. */
#ifndef SC_ALLOC_H
#define SC_ALLOC_H
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define SC_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Zeroed, and never NULL, even for no items. */
void *sc_alloc(int64_t count, size_t size) __attribute__((returns_nonnull));
void *sc_copy(const void *items, int64_t count, size_t size) __attribute__((returns_nonnull));
char *sc_strdup(const char *text) __attribute__((returns_nonnull));

/* Gives back what libc or a library has allocated, unless that failed. */
void *sc_or_abort(void *memory) __attribute__((returns_nonnull));

/* Like sc_alloc, for an array that will go on to grow. */
void *sc_alloc_growing(int64_t count, size_t size) __attribute__((returns_nonnull));

/* Makes room for item number `count` in such an array, or in one that started as NULL. */
void *sc_grow(void *items, int64_t count, size_t size) __attribute__((returns_nonnull));

/* Appends one item to such an array: SC_APPEND(work->ops, work->n_ops, op). */
#define SC_APPEND(items, count, ...)                                                               \
    do {                                                                                           \
        (items) = sc_grow((items), (count), sizeof(__typeof__(*(items))));                         \
        (items)[(count)] = (__VA_ARGS__);                                                          \
        (count)++;                                                                                 \
    } while (0)

#endif
