/* A family's cuts, each once. For use inside src/plan. */
#ifndef SC_MEMBERS_H
#define SC_MEMBERS_H
#include "base/map.h"

typedef struct {
    int *cut;
    int most_blocks;          /* of one stage */
    int slow_rank, full_rank; /* those that ruled it out last time, and are looked at first */
} sc_member;

typedef struct {
    sc_member *members; /* Of equally fast ones the first is taken. */
    int count, n_stages;
    sc_map seen;
} sc_family;

/* Copies the cut, unless it is a member already. */
void sc_family_add(sc_family *family, const int *cut);
void sc_family_free(sc_family *family);

#endif
