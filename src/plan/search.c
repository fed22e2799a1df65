#include "plan/search.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "plan/candidates.h"
#include "plan/survey.h"
#include "plan/team.h"
#include "plan/weights.h"
#include "sim/margins.h"

#include <math.h>

enum {
    SURVEY_EFFORT = 300000, /* about half a second */
    MESHES_AT_ONCE = 1000,
    SURVEYED_MESHES = 3000, /* for the reasons of a refusal */
};

/* Between the first and the last plan of a ranking. They are guesses, and change only the time that
 * the search takes. */
#define USUAL_GAP 0.13
#define GAP_OF_ALL 0.28

static sc_ranking end_search(sc_searcher *s)
{
    sc_team_free(s->team);
    return sc_searcher_end(s);
}

static void search_between(sc_searcher *s, int min_gpus, int max_gpus)
{
    int count;
    sc_mesh *meshes = sc_weights_meshes(s, min_gpus, max_gpus, &count);
    /* With a bar the order matters less, and a few at a time keep the queue small. A long
     * search does that by itself. */
    for (int few; count > 0; count -= few) {
        few = sc_searcher_bar_s(s) < INFINITY && !sc_searcher_is_long(s)
                  ? SC_MIN(count, MESHES_AT_ONCE)
                  : count;
        sc_candidates_search(s, meshes + count - few, few);
    }
    free(meshes);
}

/* Downwards, in growing steps, so that a bar is soon there to keep the lists short. */
static void search_up_to(sc_searcher *s, int gpus)
{
    for (int width = gpus / 32 + 1; gpus > 0; gpus -= width, width *= 2) {
        width = sc_searcher_bar_s(s) < INFINITY ? gpus : width;
        search_between(s, SC_MAX(gpus - width + 1, 1), gpus);
    }
}

static void search_on(sc_searcher *s, int gpus)
{
    search_between(s, gpus, gpus);
}

static bool count_mesh(void *count, sc_mesh mesh)
{
    *(int *)count += mesh.pp > 0;
    return mesh.pp == 0;
}

/* How far the last plan of the ranking is likely to be behind the first. The more meshes there are,
 * the closer the best of them lie: about by the fourth root, for their four free dimensions. */
static double likely_gap(const sc_searcher *s, int gpus)
{
    int count = 1, none;
    free(sc_space_meshes(&s->space, gpus, gpus, count_mesh, &count, &none));
    return sc_smaller(GAP_OF_ALL * pow((double)s->room / count, 0.25), USUAL_GAP);
}

/* Until the ranking is full there is no bar, and without one every bound is dear. So it is first
 * taken that the last plan is within `gap` of the first, and the search is repeated only if it is
 * not. */
static void search_widening(sc_searcher *s, void (*search)(sc_searcher *s, int gpus), int gpus,
                            double gap)
{
    const sc_ranking before = s->ranking;
    const bool counts = s->counting;
    for (bool was_narrow = true; was_narrow; gap *= 4, s->counting = false) {
        s->ranking.candidates = before.candidates; /* No layout counts twice. */
        s->ranking.simulated = before.simulated;
        s->ranking.replayed = before.replayed;
        s->spread = s->exhaustive || s->query->variants || gap > 1 ? INFINITY : 1 + gap;
        search(s, gpus);
        const double bar_s = sc_searcher_bar_s(s);
        s->spread = INFINITY;
        was_narrow = bar_s < sc_searcher_bar_s(s);
    }
    s->counting = counts;
}

/* Plans on fewer GPUs must beat all that use them all. A mixed cluster seldom divides evenly, so
 * there they need not. */
static void search_all(sc_searcher *s, int gpus)
{
    const bool is_mixed = s->query->problem->n_kinds > 0;
    if (!is_mixed) {
        search_widening(s, search_on, gpus, s->room > 1 ? likely_gap(s, gpus) : USUAL_GAP);
        s->counting &= s->ranking.n_plans == 0;
        s->exhaustive = false;
        s->limit_s = s->ranking.n_plans > 0 ? s->ranking.plans[0].step_s : s->limit_s;
    }
    search_widening(s, search_up_to, is_mixed ? gpus : gpus - 1, USUAL_GAP);
    for (int i = 0; i < s->ranking.n_plans; i++) {
        s->ranking.plans[i].gpus_available = gpus;
        sc_plan_describe(&s->ranking.plans[i], s->sim);
    }
}

/* The search drops a layout for its memory before it asks the rules. So where it found nothing, and
 * none keeps them, the rejections are counted afresh. */
static void give_reasons(sc_searcher *s, int gpus)
{
    sc_ranking found = s->ranking;
    s->ranking = (sc_ranking){0};
    s->counting = true;
    int count;
    sc_mesh *meshes = sc_space_meshes(&s->space, 1, gpus, NULL, NULL, &count);
    bool is_legal = false;
    for (int i = count - 1; i >= SC_MAX(count - SURVEYED_MESHES, 0) && !is_legal; i--)
        is_legal = sc_survey_mesh(s, meshes[i]);
    free(meshes);
    sc_ranking_free(is_legal ? &s->ranking : &found);
    if (is_legal)
        s->ranking = found;
}

static sc_ranking rank_within(const sc_query *query, int gpus, bool is_last)
{
    sc_searcher s;
    sc_searcher_begin(&s, query);
    s.room = query->top;
    s.counting = true;
    s.exhaustive = query->exhaustive;
    search_all(&s, gpus);
    if (s.ranking.n_plans == 0 && is_last)
        give_reasons(&s, gpus);
    return end_search(&s);
}

static sc_query on_problem(sc_query query, const sc_problem *problem)
{
    query.problem = problem;
    return query;
}

sc_ranking sc_search_rank(const sc_query *query, int gpus)
{
    const sc_problem tight = sc_problem_with_headroom(query->problem);
    const sc_query roomy = on_problem(*query, &tight);
    const bool is_last = query->problem->cluster.headroom_bytes == 0;
    sc_ranking ranking = rank_within(&roomy, gpus, is_last);
    if (ranking.n_plans > 0 || is_last)
        return ranking;
    sc_ranking_free(&ranking);
    return rank_within(query, gpus, true);
}

static bool best_within(const sc_query *query, int gpus, double to_beat_s, sc_plan *out)
{
    sc_searcher s;
    sc_searcher_begin(&s, query);
    s.limit_s = to_beat_s;
    search_all(&s, gpus);
    sc_ranking ranking = end_search(&s);
    if (query->counts) {
        query->counts->outlines += ranking.outlines;
        query->counts->meshes += ranking.meshes;
        query->counts->cuts += ranking.cuts;
        query->counts->cutting += ranking.cutting;
    }
    *out = ranking.n_plans > 0 ? sc_plan_copy(&ranking.plans[0]) : (sc_plan){0};
    sc_ranking_free(&ranking);
    return out->cut != NULL;
}

bool sc_search_best(const sc_query *query, int gpus, double to_beat_s, sc_plan *out)
{
    const sc_problem tight = sc_problem_with_headroom(query->problem);
    const sc_query roomy = on_problem(*query, &tight);
    if (best_within(&roomy, gpus, to_beat_s, out))
        return true;
    if (query->problem->cluster.headroom_bytes == 0 || !best_within(query, gpus, to_beat_s, out))
        return false;
    /* A plan without headroom is listed only if there is none with it, however slow. */
    sc_plan slower = {0};
    if (to_beat_s < INFINITY && best_within(&roomy, gpus, INFINITY, &slower))
        sc_plan_free(out);
    sc_plan_free(&slower);
    return out->cut != NULL;
}

/* The meshes of a range of counts, listed an eighth at a time, since each bar thins the next list.
 */
typedef struct {
    sc_mesh *meshes;
    int count, next, up_to;
} mesh_feed;

static void search_on_to(sc_searcher *s, mesh_feed *feed, int gpus)
{
    while (feed->next < feed->count || feed->up_to < gpus) {
        if (feed->next == feed->count) {
            const int from = feed->up_to + 1;
            free(feed->meshes);
            feed->up_to = SC_MAX(gpus, SC_MIN(from + from / 8, SC_MAX_GPUS));
            feed->meshes = sc_weights_meshes(s, from, feed->up_to, &feed->count);
            feed->next = 0;
        }
        const int first = feed->next;
        while (feed->next < feed->count && sc_mesh_gpus(feed->meshes[feed->next]) <= gpus)
            feed->next++;
        sc_candidates_search(s, feed->meshes + first, feed->next - first);
        if (feed->next < feed->count)
            return;
    }
}

static sc_ranking morph_within(const sc_query *query, const sc_ints *counts)
{
    sc_searcher s;
    sc_searcher_begin(&s, query);
    sc_plan *plans = NULL;
    int n_plans = 0;
    mesh_feed feed = {.up_to = counts->values[0]};
    search_up_to(&s, feed.up_to);
    for (int i = 0; i < counts->count; i++) {
        search_on_to(&s, &feed, counts->values[i]);
        if (s.ranking.n_plans == 0)
            continue;
        if (!s.ranking.plans[0].ranks)
            sc_plan_describe(&s.ranking.plans[0], s.sim);
        SC_APPEND(plans, n_plans, sc_plan_copy(&s.ranking.plans[0]));
        plans[n_plans - 1].gpus_available = counts->values[i];
    }
    free(feed.meshes);
    if (s.ranking.n_plans > 0)
        sc_plan_free(&s.ranking.plans[0]);
    else
        give_reasons(&s, counts->values[counts->count - 1]);
    free(s.ranking.plans);
    s.ranking.plans = plans;
    s.ranking.n_plans = n_plans;
    return end_search(&s);
}

sc_ranking sc_search_morph(const sc_query *query, const sc_ints *counts)
{
    const sc_problem tight = sc_problem_with_headroom(query->problem);
    const sc_query roomy = on_problem(*query, &tight);
    sc_ranking ranking = morph_within(&roomy, counts);
    /* More GPUs can do what fewer can, so the counts without a plan come first. */
    const sc_ints lacking = {counts->values, counts->count - ranking.n_plans};
    if (lacking.count == 0 || query->problem->cluster.headroom_bytes == 0)
        return ranking;
    sc_ranking fewer = morph_within(query, &lacking);
    for (int i = 0; i < ranking.n_plans; i++)
        SC_APPEND(fewer.plans, fewer.n_plans, ranking.plans[i]);
    free(ranking.plans);
    ranking.plans = fewer.plans;
    ranking.n_plans = fewer.n_plans;
    fewer.plans = NULL;
    fewer.n_plans = 0;
    sc_ranking_free(&fewer);
    return ranking;
}

bool sc_search_nearest(const sc_query *query, int gpus, sc_plan *out)
{
    sc_searcher s;
    sc_searcher_begin(&s, query);
    sc_smallest best = {.limit_bytes = INFINITY};
    for (int most = gpus, least; most > 0 && (!best.plan.cut || best.effort < SURVEY_EFFORT);
         most = least - 1) {
        int count;
        least = most - most / 8;
        sc_mesh *meshes = sc_space_meshes(&s.space, least, most, NULL, NULL, &count);
        for (int i = count - 1; i >= 0 && (!best.plan.cut || best.effort < SURVEY_EFFORT); i--)
            sc_survey_shrink(&s, meshes[i], &best);
        free(meshes);
    }
    *out = best.plan;
    if (out->cut)
        sc_plan_complete(out, s.sim);
    sc_ranking ranking = end_search(&s);
    sc_ranking_free(&ranking);
    return out->cut != NULL;
}

int sc_search_fewest_gpus(const sc_query *query, int gpus, int *tried_up_to)
{
    sc_searcher s;
    sc_searcher_begin(&s, query);
    sc_smallest found = {.limit_bytes = sc_fitting_bytes(query->problem->cluster.memory_bytes)};
    for (*tried_up_to = gpus;
         *tried_up_to < SC_MAX_GPUS && !found.plan.cut && found.effort < SURVEY_EFFORT;) {
        int count, i = 0;
        const int least = *tried_up_to + 1, most = SC_MIN(least + least / 8, SC_MAX_GPUS);
        sc_mesh *meshes = sc_space_meshes(&s.space, least, most, NULL, NULL, &count);
        for (; i < count && !found.plan.cut && found.effort < SURVEY_EFFORT; i++)
            sc_survey_shrink(&s, meshes[i], &found);
        *tried_up_to = i < count ? sc_mesh_gpus(meshes[i]) - 1 : most;
        free(meshes);
    }
    const int fewest = found.plan.cut ? sc_mesh_gpus(found.plan.layout.mesh) : 0;
    sc_plan_free(&found.plan);
    sc_ranking ranking = end_search(&s);
    sc_ranking_free(&ranking);
    return fewest;
}
