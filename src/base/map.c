#include "base/map.h"

#include "base/alloc.h"

struct sc_map_entry {
    sc_id key;
    int64_t after; /* the position + 1, so that 0 is an empty entry */
};

static struct sc_map_entry *entry_of(const sc_map *map, sc_id key)
{
    const uint64_t mask = (uint64_t)map->capacity - 1;
    uint64_t state = key, at = sc_random_next(&state) & mask;
    while (map->entries[at].after && map->entries[at].key != key)
        at = (at + 1) & mask;
    return &map->entries[at];
}

int64_t sc_map_get(const sc_map *map, sc_id key)
{
    return map->count ? entry_of(map, key)->after - 1 : -1;
}

void sc_map_put(sc_map *map, sc_id key, int64_t position)
{
    if (2 * map->count >= map->capacity) {
        const sc_map old = *map;
        map->capacity = old.capacity ? 2 * old.capacity : 16;
        map->entries = sc_alloc(map->capacity, sizeof *map->entries);
        for (int64_t i = 0; i < old.capacity; i++)
            if (old.entries[i].after)
                *entry_of(map, old.entries[i].key) = old.entries[i];
        free(old.entries);
    }
    struct sc_map_entry *entry = entry_of(map, key);
    map->count += entry->after == 0;
    *entry = (struct sc_map_entry){key, position + 1};
}

void sc_map_free(sc_map *map)
{
    free(map->entries);
    *map = (sc_map){0};
}
