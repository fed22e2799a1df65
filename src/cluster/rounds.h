/* Who measures a link with whom: rounds of disjoint pairs, and the groups of collectives. */
#ifndef SC_ROUNDS_H
#define SC_ROUNDS_H
#include "cluster/cluster.h"

/* Ranks by node. Nodes count from 0, and none is empty. */
typedef struct {
    int n_ranks, n_nodes, fewest, most; /* the last two: ranks in a node */
    int *node_of, *turn_of;             /* by rank; the turn is its place in its node */
    int *first, *ranks;                 /* node n has ranks[first[n]] up to ranks[first[n + 1]] */
} sc_seating;

sc_seating sc_seating_create(const int *node_of, int n_ranks);
void sc_seating_free(sc_seating *seating);

/* First all pairs inside the nodes. Then ranks of the same turn, for all pairs of up to 16 nodes,
 * or for log2(nodes) partners each. */
int sc_rounds_inside(const sc_seating *seating);
int sc_rounds_count(const sc_seating *seating);
int sc_rounds_partner(const sc_seating *seating, int round, int rank); /* -1: it rests */

/* The group shapes that layouts use: inside a node, on 2, 4, 8, 32, 128... nodes, and on all of
 * them. The caller frees them. */
sc_group *sc_rounds_shapes(const sc_seating *seating, int *count);

/* Fills in the group of that shape that has `rank`. False if it is in none. */
bool sc_rounds_members(const sc_seating *seating, sc_group shape, int rank, int *members);

#endif
