/* A folder of its own for each test that writes files. */
#ifndef SC_SCRATCH_H
#define SC_SCRATCH_H

int enter_scratch(void **state);
int leave_scratch(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int count_files(void); /* and folders, in the current one */

#endif
