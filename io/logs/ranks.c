#include "io/logs/ranks.h"

#include "base/arith.h"

void sc_rank_list_add(sc_rank_list *list, sc_listed_rank listed, sc_log_test *test)
{
    const sc_id rank = sc_hash_bytes(SC_HASH_START, &listed.rank, sizeof listed.rank);
    const int64_t process =
        (int64_t)(sc_hash_bytes(listed.host, &listed.pid, sizeof listed.pid) >> 1);
    if (sc_map_get(&list->processes, rank) >= 0) { /* The same line twice does no harm. */
        test->ranks_repeat |= sc_map_get(&list->processes, rank) != process;
        return;
    }
    if (list->processes.count == 0)
        list->group = listed.group;
    sc_map_put(&list->processes, rank, process);
    sc_map_put(&list->devices, sc_hash_bytes(listed.host, &listed.device, sizeof listed.device), 0);
    list->last_rank = SC_MAX(list->last_rank, listed.rank);
    if (listed.group == list->group)
        sc_map_put(&list->hosts, listed.host, 0);
    else
        list->n_elsewhere++;

    /* People cut long lists short. Containers on several nodes may share a host name, but then the
     * same device shows twice under it. */
    const bool is_whole = list->processes.count == list->last_rank + 1;
    test->facts.ranks = SC_MAX(list->last_rank + 1 - list->n_elsewhere, 1);
    test->facts.nodes = is_whole ? (int)list->hosts.count : 0;
    test->on_one_node = test->facts.nodes == 1 && list->devices.count == list->processes.count;
}

void sc_rank_list_clear(sc_rank_list *list)
{
    sc_map_free(&list->processes);
    sc_map_free(&list->devices);
    sc_map_free(&list->hosts);
    *list = (sc_rank_list){0};
}
