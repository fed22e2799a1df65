/* A reader for each format of log. For use inside io/logs/. */
#ifndef SC_LOG_READERS_H
#define SC_LOG_READERS_H
#include "io/logs/results.h"

/* Each adds its benchmark's tests, and sets the kind if it sees a trace of one. */
void sc_log_read_nccl(const char *text, sc_log *log);
void sc_log_read_osu(const char *text, sc_log *log);

bool sc_log_is_nccl_json(const char *text);
sc_status sc_log_read_nccl_json(const char *text, sc_log *log, sc_error *err);

#endif
