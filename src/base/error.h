/* How a failure travels from where it happens to the command that prints it. */
#ifndef SC_ERROR_H
#define SC_ERROR_H

#define SC_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* The values up to SC_STOPPED are the exit statuses of the command. */
typedef enum {
    SC_OK = 0,
    SC_ERR_RUN = 1,    /* failed while running */
    SC_ERR_INPUT = 2,  /* bad usage or input */
    SC_ERR_NO_FIT = 3, /* no plan fits */
    SC_ERR_FAULT = 4,  /* slow hardware was found */
    SC_STOPPED = 75,   /* stopped early, with the results so far saved */
    SC_ERR_MEMORY,     /* a device ran out of memory: a result to record, never an exit status */
} sc_status;

typedef struct {
    char message[1024]; /* one line: the cause, then the remedy */
} sc_error;

void sc_error_set(sc_error *err, const char *format, ...) SC_PRINTF(2, 3);

/* Puts "context: " before the message. */
void sc_error_prefix(sc_error *err, const char *format, ...) SC_PRINTF(2, 3);

/* Stores a message and gives `status`. A macro, so that static analysis sees the status. */
#define sc_fail(err, status, ...) (sc_error_set((err), __VA_ARGS__), (status))

/* Returns a failure to the caller. Only where nothing is left to clean up. */
#define SC_TRY(call)                                                                               \
    do {                                                                                           \
        const sc_status tried = (call);                                                            \
        if (tried != SC_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

#endif
