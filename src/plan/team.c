/* The candidates are dealt out to a fixed number of members, however many cores there are. Each has
 * its own costs, simulator and queue, so they share nothing that is written. They work in rounds of
 * a fixed effort, after which they pool their plans, and one that has run out of candidates takes
 * some of another's. So the plans and every count are the same on any machine. */
#include "plan/team.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/hash.h"
#include "base/parallel.h"

enum {
    MEMBERS = SC_MOST_WORKERS,
    ROUND_EFFORT = 15000, /* about 30 ms */
    MOST_SHARED = 2000,   /* candidates that a member gives to another at once */
};

typedef struct {
    sc_problem problem;
    sc_query query;
    sc_searcher searcher;
} helper;

typedef struct sc_team {
    helper helpers[MEMBERS - 1];
} sc_team;

typedef struct {
    sc_queue *queues[MEMBERS]; /* the first is the leader's */
    sc_step_taker *take_step;
} round_of_work;

/* Together they keep no more cuts and tapes than one search would. */
static void share_room(sc_searcher *s)
{
    s->families.others = MEMBERS - 1;
    sc_sim_share_room(s->sim, MEMBERS - 1);
}

static sc_team *create_team(sc_searcher *leader)
{
    const sc_query *query = leader->query;
    share_room(leader);
    sc_team *team = sc_alloc(1, sizeof *team);
    for (helper *h = team->helpers; h < team->helpers + MEMBERS - 1; h++) {
        h->problem = *query->problem;
        h->problem.costs = sc_costs_fork(h->problem.costs);
        h->query = *query;
        h->query.problem = &h->problem;
        sc_searcher_begin(&h->searcher, &h->query);
        share_room(&h->searcher);
    }
    return team;
}

void sc_team_free(sc_team *team)
{
    for (int i = 0; team && i < MEMBERS - 1; i++) {
        helper *h = &team->helpers[i];
        sc_ranking ranking = sc_searcher_end(&h->searcher);
        sc_ranking_free(&ranking);
        sc_costs_free_fork(h->problem.costs);
    }
    free(team);
}

/* Candidates that split a layer alike stay together, so that few shards are priced twice. */
static int member_for(const sc_candidate *c)
{
    const sc_mesh mesh = c->next == SC_TO_WEIGH ? *c->meshes : c->layout.mesh;
    const int splits[] = {mesh.tp, mesh.cp, mesh.ep, mesh.etp};
    return (int)(sc_key_add(0, splits, sizeof splits) % MEMBERS);
}

static void deal(const round_of_work *r)
{
    sc_heap all = r->queues[0]->in_order;
    r->queues[0]->in_order = (sc_heap){.size = all.size};
    while (all.count > 0)
        sc_heap_move_lowest(&all, &r->queues[member_for(sc_heap_lowest_item(&all))]->in_order);
    sc_heap_free(&all);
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

/* False once no member has a candidate. */
static bool spread_work(const round_of_work *r)
{
    int all = 0;
    for (int i = 0; i < MEMBERS; i++) {
        sc_queue *own = r->queues[i], *busiest = own;
        for (int other = 0; other < MEMBERS && sc_queue_length(own) == 0; other++)
            if (sc_queue_length(r->queues[other]) > sc_queue_length(busiest))
                busiest = r->queues[other];
        if (busiest != own) {
            share(&busiest->in_order, &own->in_order);
            share(&busiest->unfinished, &own->unfinished);
        }
        all += sc_queue_length(own);
    }
    return all > 0;
}

static void work(void *context, int member, int worker)
{
    (void)worker;
    const round_of_work *r = context;
    sc_queue *q = r->queues[member];
    const int64_t end = sc_ranking_effort(&q->searcher->ranking) + ROUND_EFFORT;
    for (sc_candidate c; sc_ranking_effort(&q->searcher->ranking) < end && sc_queue_pop(q, &c);)
        r->take_step(q, c);
}

void sc_team_finish(sc_queue *queue, sc_step_taker *take_step)
{
    sc_searcher *leader = queue->searcher;
    if (!leader->team)
        leader->team = create_team(leader);
    sc_queue queues[MEMBERS - 1];
    round_of_work r = {{queue}, take_step};
    for (int i = 1; i < MEMBERS; i++) {
        queues[i - 1] = sc_queue_create(&leader->team->helpers[i - 1].searcher);
        queues[i - 1].is_barred = queue->is_barred;
        r.queues[i] = &queues[i - 1];
    }
    deal(&r);
    while (spread_work(&r)) {
        for (int i = 1; i < MEMBERS; i++)
            sc_searcher_follow(r.queues[i]->searcher, leader);
        sc_parallel_for(MEMBERS, work, &r);
        for (int i = 1; i < MEMBERS; i++)
            sc_searcher_absorb(leader, r.queues[i]->searcher);
    }
    for (int i = 1; i < MEMBERS; i++)
        sc_queue_free(r.queues[i]);
}
