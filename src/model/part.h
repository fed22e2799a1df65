/* The sizes of a part that make sense, wherever it was read from. */
#ifndef SC_PART_H
#define SC_PART_H
#include "model/model.h"

/* SC_ERR_INPUT, naming the size: one is missing, or two contradict each other. */
sc_status sc_part_check(const sc_part *part, sc_error *err);

/* The width of its result, given that of its input. 0 after a head. */
int sc_part_output_width(const sc_part *part, int input_width);

#endif
