/* Simulated annealing (Kirkpatrick et al., 1983) on time x peak^weight, for rising weights. It is
 * seeded, and looks at neither the links nor the limit of memory, as a family must not. */
#include "plan/annealing.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <math.h>
#include <string.h>

enum { MOST_MOVES = 500, MOST_EFFORT = 400000 }; /* for each weight; the second in instructions */
#define LEAST_PEAK 0.95                          /* of the peak before a move */
#define FIRST_HEAT 0.02                          /* a move that loses this share is often taken */

typedef struct {
    int *cut;
    double step_s, peak_bytes;
} point;

typedef struct {
    sc_sim *sim;
    int n_stages;
    uint64_t seed;
    point *front;
    int n_front;
} annealer;

static double score(const point *p, double weight)
{
    return log(p->step_s) + weight * log(p->peak_bytes);
}

static bool beats(const point *a, const point *b)
{
    return a->step_s <= b->step_s && a->peak_bytes <= b->peak_bytes;
}

static void keep_if_unbeaten(annealer *a, point p)
{
    for (int i = 0; i < a->n_front; i++)
        if (beats(&a->front[i], &p))
            return;
    int kept = 0;
    for (int i = 0; i < a->n_front; i++)
        if (beats(&p, &a->front[i]))
            free(a->front[i].cut);
        else
            a->front[kept++] = a->front[i];
    a->n_front = kept;
    p.cut = sc_copy(p.cut, a->n_stages + 1, sizeof *p.cut);
    SC_APPEND(a->front, a->n_front, p);
}

static point measure(annealer *a, int *cut)
{
    const point p = {cut, sc_sim_passes_s(a->sim, cut), sc_sim_peak_bytes(a->sim, cut)};
    keep_if_unbeaten(a, p);
    return p;
}

int sc_anneal_partner(uint64_t *seed, int stage, int n_stages)
{
    const double unit = sc_random_unit(seed);
    const int reach = 1 + (int)((n_stages - 1) * unit * unit * unit);
    return (stage + (sc_random_next(seed) % 2 ? reach : n_stages - reach)) % n_stages;
}

/* One stage gives up a cutpoint and another gains one. */
static void shift(annealer *a, int *cut)
{
    int from = (int)sc_random_below(&a->seed, a->n_stages);
    while (cut[from + 1] - cut[from] == 1)
        from = (from + 1) % a->n_stages;
    const int to = sc_anneal_partner(&a->seed, from, a->n_stages);
    for (int bound = SC_MIN(from, to) + 1; bound <= SC_MAX(from, to); bound++)
        cut[bound] += from < to ? -1 : 1;
}

static double busiest_s(const annealer *a, const int *cut)
{
    double most_s = 0;
    for (int rank = 0; rank < sc_sim_layout(a->sim)->mesh.pp; rank++)
        most_s = sc_larger(most_s, sc_sim_rank_passes_s(a->sim, cut, rank));
    return most_s;
}

static void cool(annealer *a, double weight, int moves)
{
    const size_t size = (size_t)(a->n_stages + 1) * sizeof(int);
    point now = a->front[0];
    for (int i = 1; i < a->n_front; i++)
        now = score(&a->front[i], weight) < score(&now, weight) ? a->front[i] : now;
    int *cut = sc_copy(now.cut, a->n_stages + 1, sizeof *cut),
        *trial = sc_alloc(a->n_stages + 1, sizeof *trial);
    for (int move = 0; move < moves; move++) {
        const double heat = FIRST_HEAT * (1 + weight) * (moves - move) / moves,
                     bar = score(&now, weight) - heat * log(1 - sc_random_unit(&a->seed));
        memcpy(trial, cut, size);
        shift(a, trial);
        /* One move hardly lowers the peak, so one that is far too slow needs no more look. */
        const double slowest_s = exp(bar - weight * log(LEAST_PEAK * now.peak_bytes));
        if (busiest_s(a, trial) > slowest_s)
            continue;
        const point next = measure(a, trial);
        if (score(&next, weight) <= bar) {
            now = next;
            memcpy(cut, trial, size);
        }
    }
    free(trial);
    free(cut);
}

/* Each stage gets an equal share of the work, as nearly as whole cutpoints allow. */
static void share_work(const annealer *a, int *cut)
{
    const int n = sc_sim_cutpoints(a->sim);
    const double each_s = sc_sim_work_s(a->sim, 0, 0, n) / a->n_stages;
    for (int s = 1; s < a->n_stages; s++) {
        int bound = cut[s - 1] + 1;
        while (bound < n - (a->n_stages - s) &&
               sc_sim_work_s(a->sim, 0, 0, bound) + sc_sim_work_s(a->sim, 0, 0, bound + 1) <
                   2 * s * each_s)
            bound++;
        cut[s] = bound;
    }
    cut[a->n_stages] = n;
}

void sc_anneal(const sc_sim *like, const sc_layout *layout, sc_family *family)
{
    static const double weights[] = {0, 0, 0.15, 0.4, 1, 3};
    sc_sim *sim = sc_sim_create_like(like);
    sc_sim_set_layout(sim, layout);
    annealer a = {.sim = sim, .n_stages = family->n_stages};
    const int moves = (int)SC_MIN(MOST_EFFORT / sc_sim_step_effort(sim), MOST_MOVES);
    int *cut = sc_alloc(a.n_stages + 1, sizeof *cut);
    share_work(&a, cut);
    measure(&a, cut);
    free(cut);
    for (int i = 0; i < SC_MIN(family->count, moves); i++)
        measure(&a, family->members[i].cut);
    for (int i = 0; i < SC_COUNT(weights) && a.n_stages < sc_sim_cutpoints(sim); i++)
        cool(&a, weights[i], moves);
    for (int i = 0; i < a.n_front; i++) {
        sc_family_add(family, a.front[i].cut);
        free(a.front[i].cut);
    }
    free(a.front);
    sc_sim_free(sim);
}
