/* The host's clocks, in seconds. */
#ifndef SC_CLOCK_H
#define SC_CLOCK_H

double sc_clock_now_s(void);  /* never steps back */
double sc_clock_unix_s(void); /* since 1970 */

/* A signal may cut it short. */
void sc_clock_sleep(double duration_s);

#endif
