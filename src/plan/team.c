/* Strictly best first, a long search would hold a million candidates and all their shards. So once
 * it has had time to find a good bar, its candidates are put in lots, one for each way to split a
 * layer. Each lot is searched to its end, the most promising first, and its shards may then go.
 *
 * The lots are dealt out to a fixed number of members, however many cores there are. Each has its
 * own costs, simulator and queue, so they share nothing that is written. They work in rounds of a
 * fixed effort, after which they pool their plans. When the lots have run out, an idle member takes
 * some of another's candidates. So the plans and every count are the same on any machine. */
#include "plan/team.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/parallel.h"

enum {
    ROUND_EFFORT = 15000,      /* about 30 ms */
    MOST_SHARED = 2000,        /* candidates that a member gives to another at once */
    MOST_KEPT_LAYERS = 100000, /* priced, by all members together: about 40 MB with outlines */
};

typedef struct {
    sc_problem problem;
    sc_query query;
    sc_searcher searcher;
} helper;

typedef struct sc_team {
    helper helpers[SC_MOST_WORKERS - 1];
    int n_helpers;
} sc_team;

typedef struct {
    sc_queue *queues[SC_MOST_WORKERS]; /* the first is the leader's */
    int n_members;
    sc_heap *lots; /* empty once they are taken */
    int n_lots;
    sc_step_taker *take_step;
} job;

/* Together they keep no more candidates, cuts and tapes than one search would. */
static void share_room(sc_searcher *s)
{
    s->families.others = s->others = SC_MOST_WORKERS - 1;
    sc_sim_share_room(s->sim, s->others);
}

/* A search that is one of several has the cores busy already. */
static sc_team *create_team(sc_searcher *leader)
{
    sc_team *team = sc_alloc(1, sizeof *team);
    team->n_helpers = sc_parallel_has_siblings() ? 0 : SC_COUNT(team->helpers);
    share_room(leader);
    for (helper *h = team->helpers; h < team->helpers + team->n_helpers; h++) {
        h->problem = *leader->query->problem;
        h->problem.costs = sc_costs_fork(h->problem.costs);
        for (int kind = 0; kind < h->problem.n_kinds; kind++)
            h->problem.kinds[kind].costs =
                kind ? sc_costs_fork(h->problem.kinds[kind].costs) : h->problem.costs;
        h->query = *leader->query;
        h->query.problem = &h->problem;
        sc_searcher_begin(&h->searcher, &h->query);
        share_room(&h->searcher);
    }
    return team;
}

void sc_team_free(sc_team *team)
{
    for (int i = 0; team && i < team->n_helpers; i++) {
        helper *h = &team->helpers[i];
        sc_ranking ranking = sc_searcher_end(&h->searcher);
        sc_ranking_free(&ranking);
        for (int kind = 0; kind < sc_problem_kinds(&h->problem); kind++)
            sc_costs_free_fork(sc_problem_costs(&h->problem, kind));
    }
    free(team);
}

static void make_lots(job *j, sc_heap *all)
{
    sc_map lot_at = {0};
    while (all->count > 0) {
        const sc_candidate *c = sc_heap_lowest_item(all);
        const sc_mesh mesh = c->next == SC_TO_WEIGH ? *c->meshes : c->layout.mesh;
        const int splits[] = {mesh.tp, mesh.cp, mesh.ep, mesh.etp};
        const sc_id key = sc_key_add(0, splits, sizeof splits);
        if (sc_map_get(&lot_at, key) < 0) {
            sc_map_put(&lot_at, key, j->n_lots);
            SC_APPEND(j->lots, j->n_lots, (sc_heap){.size = all->size});
        }
        sc_heap_move_lowest(all, &j->lots[sc_map_get(&lot_at, key)]);
    }
    sc_heap_free(all);
    sc_map_free(&lot_at);
}

/* Every other one of the lowest. */
static void share(sc_heap *from, sc_heap *to)
{
    sc_heap kept = {.size = from->size};
    for (int i = 0; i < 2 * MOST_SHARED && from->count > 0; i++)
        sc_heap_move_lowest(from, i % 2 ? to : &kept);
    while (kept.count > 0)
        sc_heap_move_lowest(&kept, from);
    sc_heap_free(&kept);
}

/* False once no lot or candidate is left. */
static bool spread_work(job *j)
{
    int left = 0;
    for (int i = 0; i < j->n_lots; i++)
        if (j->lots[i].count > 0)
            j->lots[left++] = j->lots[i];
    j->n_lots = left;
    for (int i = 0; i < j->n_members; i++) {
        sc_queue *own = j->queues[i], *busiest = own;
        own->holds_unfinished = j->n_lots > 0;
        for (int other = 0; other < j->n_members && i >= j->n_lots && !sc_queue_length(own);
             other++)
            if (sc_queue_length(j->queues[other]) > sc_queue_length(busiest))
                busiest = j->queues[other];
        if (busiest != own) {
            share(&busiest->in_order, &own->in_order);
            share(&busiest->unfinished, &own->unfinished);
        }
        left += sc_queue_length(own);
    }
    return left > 0;
}

/* The queue has nothing in order. */
static void take_lot(sc_queue *q, sc_heap *lot)
{
    if (sc_searcher_priced_layers(q->searcher) > MOST_KEPT_LAYERS / SC_MOST_WORKERS) {
        sc_searcher_forget_shards(q->searcher);
        share_room(q->searcher);
        q->outlined.layout.mesh.pp = 0;
    }
    q->in_order = *lot;
    *lot = (sc_heap){0};
}

static void work(void *context, int member, int worker)
{
    (void)worker;
    const job *j = context;
    sc_queue *q = j->queues[member];
    const int64_t end = sc_ranking_effort(&q->searcher->ranking) + ROUND_EFFORT;
    for (int lot = member; sc_ranking_effort(&q->searcher->ranking) < end;) {
        sc_candidate c;
        if (sc_queue_pop(q, &c)) {
            j->take_step(q, c);
        } else if (lot < j->n_lots) {
            take_lot(q, &j->lots[lot]);
            lot += j->n_members;
        } else {
            return;
        }
    }
}

void sc_team_finish(sc_queue *queue, sc_step_taker *take_step)
{
    sc_searcher *leader = queue->searcher;
    if (!leader->team)
        leader->team = create_team(leader);
    sc_queue queues[SC_MOST_WORKERS - 1];
    job j = {.queues = {queue}, .n_members = 1 + leader->team->n_helpers, .take_step = take_step};
    for (int i = 1; i < j.n_members; i++) {
        queues[i - 1] = sc_queue_create(&leader->team->helpers[i - 1].searcher);
        queues[i - 1].is_barred = queue->is_barred;
        j.queues[i] = &queues[i - 1];
    }
    make_lots(&j, &queue->in_order);
    while (spread_work(&j) && !sc_searcher_gives_up(leader)) {
        for (int i = 1; i < j.n_members; i++)
            sc_searcher_follow(j.queues[i]->searcher, leader);
        sc_parallel_for(j.n_members, work, &j);
        for (int i = 1; i < j.n_members; i++)
            sc_searcher_absorb(leader, j.queues[i]->searcher);
    }
    for (int i = 0; i < j.n_lots; i++)
        sc_heap_free(&j.lots[i]);
    free(j.lots);
    for (int i = 1; i < j.n_members; i++)
        sc_queue_free(j.queues[i]);
}
