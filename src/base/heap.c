#include "base/heap.h"

#include "base/alloc.h"

#include <math.h>
#include <string.h>

struct sc_heap_entry {
    double key;
    int item;
};

void sc_heap_push(sc_heap *heap, double key, const void *item)
{
    if (heap->count == heap->n_items) {
        heap->items = sc_grow(heap->items, heap->n_items, heap->size);
        SC_APPEND(heap->entries, heap->n_items, (struct sc_heap_entry){.item = heap->count});
    }
    int at = heap->count++;
    const struct sc_heap_entry entry = {key, heap->entries[at].item};
    memcpy(heap->items + (size_t)entry.item * heap->size, item, heap->size);
    for (; at > 0 && key < heap->entries[(at - 1) / 2].key; at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = entry;
}

double sc_heap_lowest(const sc_heap *heap)
{
    return heap->count ? heap->entries[0].key : INFINITY;
}

const void *sc_heap_lowest_item(const sc_heap *heap)
{
    return heap->items + (size_t)heap->entries[0].item * heap->size;
}

static void drop_lowest(sc_heap *heap)
{
    struct sc_heap_entry *entries = heap->entries;
    const struct sc_heap_entry top = entries[0], last = entries[--heap->count];
    int at = 0;
    for (int child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && entries[child + 1].key < entries[child].key;
        if (last.key <= entries[child].key)
            break;
        entries[at] = entries[child];
    }
    entries[at] = last;
    entries[heap->count] = top;
}

void sc_heap_pop(sc_heap *heap, void *item)
{
    memcpy(item, sc_heap_lowest_item(heap), heap->size);
    drop_lowest(heap);
}

void sc_heap_move_lowest(sc_heap *from, sc_heap *to)
{
    sc_heap_push(to, sc_heap_lowest(from), sc_heap_lowest_item(from));
    drop_lowest(from);
}

void sc_heap_free(sc_heap *heap)
{
    free(heap->entries);
    free(heap->items);
    *heap = (sc_heap){.size = heap->size};
}
