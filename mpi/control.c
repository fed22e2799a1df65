#include "mpi/control.h"

#include "base/alloc.h"

struct sc_outgoing {
    MPI_Request request;
    void *data;
};

void sc_control_send(sc_control *control, int to, int tag, const void *data, size_t bytes)
{
    SC_APPEND(control->outbox, control->n_outgoing,
              (struct sc_outgoing){.data = sc_copy(data, (int64_t)bytes, 1)});
    struct sc_outgoing *message = &control->outbox[control->n_outgoing - 1];
    MPI_Isend(message->data, (int)bytes, MPI_BYTE, to, tag, control->comm, &message->request);
}

bool sc_control_flush(sc_control *control)
{
    int kept = 0;
    for (int i = 0; i < control->n_outgoing; i++) {
        int sent;
        MPI_Test(&control->outbox[i].request, &sent, MPI_STATUS_IGNORE);
        if (sent)
            free(control->outbox[i].data);
        else
            control->outbox[kept++] = control->outbox[i];
    }
    control->n_outgoing = kept;
    return kept == 0;
}

bool sc_control_receive(sc_control *control, sc_control_message *out)
{
    int found = 0, bytes;
    MPI_Status status;
    /* A probe that finds nothing may have just made a message arrive. */
    for (int i = 0; i < 2 && !found; i++)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, control->comm, &found, &status);
    if (!found)
        return false;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    *out =
        (sc_control_message){status.MPI_SOURCE, status.MPI_TAG, sc_alloc(bytes, 1), (size_t)bytes};
    MPI_Recv(out->data, bytes, MPI_BYTE, out->from, out->tag, control->comm, MPI_STATUS_IGNORE);
    return true;
}

void sc_control_free(sc_control *control)
{
    free(control->outbox);
}
