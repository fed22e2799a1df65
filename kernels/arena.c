#include "kernels/arena.h"

#include "base/alloc.h"
#include "base/arith.h"

static int largest_first(const void *left, const void *right)
{
    const sc_slot *a = *(sc_slot *const *)left, *b = *(sc_slot *const *)right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : (a > b) - (a < b);
}

static bool collide(const sc_slot *a, const sc_slot *b)
{
    return a->life.first <= b->life.last && b->life.first <= a->life.last &&
           a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

int64_t sc_arena_lay_out(sc_slot *slots, int n_slots, int64_t alignment)
{
    sc_slot **order = sc_alloc(n_slots, sizeof(sc_slot *));
    for (int i = 0; i < n_slots; i++)
        order[i] = &slots[i];
    qsort(order, (size_t)n_slots, sizeof(sc_slot *), largest_first);

    int64_t size = 0;
    for (int i = 0; i < n_slots; i++) {
        sc_slot *slot = order[i];
        slot->offset = 0;
        for (int other = 0; other < i; other++)
            if (collide(slot, order[other])) {
                slot->offset = sc_round_up(order[other]->offset + order[other]->bytes, alignment);
                other = -1;
            }
        size = SC_MAX(size, slot->offset + slot->bytes);
    }
    free(order);
    return size;
}
