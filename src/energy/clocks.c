#include "energy/clocks.h"

#include <stdlib.h>

void sc_clock_lists_free(sc_clock_lists *lists)
{
    for (int i = 0; i < lists->count; i++)
        free(lists->lists[i].items);
    free(lists->lists);
    *lists = (sc_clock_lists){0};
}
