/* What follows from the table of commands: a man page and bash completion. */
#ifndef SC_MANUAL_H
#define SC_MANUAL_H
#include "cli/options.h"

void sc_print_man_page(const sc_command *const *commands, int count);
void sc_print_completion(const sc_command *const *commands, int count);

#endif
