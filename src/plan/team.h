/* A long search in bounded memory, on several cores. For use inside src/plan. */
#ifndef SC_TEAM_H
#define SC_TEAM_H
#include "plan/queue.h"

typedef void sc_step_taker(sc_queue *queue, sc_candidate c);

/* Takes steps until all of the queue's candidates are out. Its searcher keeps the team, which
 * is freed before the searcher ends. */
void sc_team_finish(sc_queue *queue, sc_step_taker *take_step);

void sc_team_free(struct sc_team *team); /* Accepts NULL. */

#endif
