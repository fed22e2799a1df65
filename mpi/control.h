/* Short control messages between ranks, on a communicator of their own. Nothing here blocks, as
 * even a small MPI_Send may when its receiver is stopped. For use inside mpi/. */
#ifndef SC_CONTROL_H
#define SC_CONTROL_H
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    MPI_Comm comm;
    struct sc_outgoing *outbox;
    int n_outgoing;
} sc_control;

typedef struct {
    int from, tag;
    void *data; /* the receiver frees it */
    size_t bytes;
} sc_control_message;

/* Copies the data, which must be short enough for MPI to send at once: about 2 KB. */
void sc_control_send(sc_control *control, int to, int tag, const void *data, size_t bytes);

bool sc_control_flush(sc_control *control); /* whether all has been sent */
bool sc_control_receive(sc_control *control,
                        sc_control_message *out); /* false if nothing has come */
void sc_control_free(sc_control *control);        /* once all has been sent */

#endif
