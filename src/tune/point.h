/* A layout as numbers, by which it is like or unlike another. */
#ifndef SC_TUNE_POINT_H
#define SC_TUNE_POINT_H
#include "tune/candidate.h"

enum { SC_N_FEATURES = 11 };

/* 0 is the plainest choice, and a step of 1 is a doubling or a switch. */
typedef struct {
    double of[SC_N_FEATURES];
} sc_tune_point;

sc_tune_point sc_tune_point_of(const sc_candidate *candidate);

#endif
