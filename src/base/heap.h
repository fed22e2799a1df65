/* A priority queue of items of one size, the lowest key first. Starts as {.size = sizeof item}. */
#ifndef SC_HEAP_H
#define SC_HEAP_H
#include <stddef.h>

typedef struct {
    size_t size;
    /* Those beyond `count`, up to `n_items`, hold the places of items that have left. */
    struct sc_heap_entry *entries;
    char *items;
    int count, n_items;
} sc_heap;

void sc_heap_push(sc_heap *heap, double key, const void *item);
double sc_heap_lowest(const sc_heap *heap);           /* INFINITY if it is empty */
const void *sc_heap_lowest_item(const sc_heap *heap); /* until the heap changes */
void sc_heap_pop(sc_heap *heap, void *item);
void sc_heap_move_lowest(sc_heap *from, sc_heap *to);
void sc_heap_free(sc_heap *heap);

#endif
