/* The state of a script while it is written. */
#ifndef SC_REHEARSE_WRITER_H
#define SC_REHEARSE_WRITER_H
#include "mpi/rehearse/script.h"
#include "sim/parameters.h"

/* What a forward pass leaves for backward. */
typedef enum { SC_KEEP_ALL, SC_KEEP_SELECTIVE, SC_KEEP_INPUT, SC_KEEP_NOTHING } sc_keeping;

/* One of the model's distinct layers. */
typedef struct {
    int binding;
    int64_t output_bytes;
    int input;        /* the tensor that the cutpoint before hands over, or 0 */
    int *last_op;     /* for each tensor: the last that touches it in the forward pass */
    bool *unselected; /* for each tensor: selective recomputation keeps it */
} sc_layer_use;

/* A parameter that a cutpoint owns, or this rank's share of it. */
typedef struct {
    int binding;               /* of its optimizer step */
    int blocks[SC_MAX_INPUTS]; /* weights, master and moments, as that step takes them */
    int gradient;
} sc_owned_parameter;

typedef struct {
    const sc_layer_use *layer; /* NULL if it is another rank's */
    int *blocks;               /* of parameters and tables, indexed as a binding's buffers */
    sc_owned_parameter *owned;
    int n_owned;
    int64_t counts[SC_N_PARAMETER_CLASSES], owned_counts[SC_N_PARAMETER_CLASSES];
    int gathered[SC_N_PARAMETER_CLASSES]; /* tickets for its weights */
    int gradients_left;                   /* microbatches */
} sc_cutpoint_use;

typedef struct {
    const sc_rehearsal *plan;
    sc_script *script;
    int rank; /* in the pipeline */
    sc_schedule_traits schedule;
    bool fp32_only;
    sc_sharding sharding;
    sc_layer_use *layers;
    sc_cutpoint_use *cutpoints;
    int tied[2];        /* the embedding's blocks of weights and gradient on this rank, or 0 */
    int64_t tied_count; /* 0 if this rank has no copy */
    int reduced[SC_N_PARAMETER_CLASSES]; /* tickets for the last layer's gradients */
    sc_ints tables;
} sc_writer;

/* One microbatch in one cutpoint. */
typedef struct {
    sc_cutpoint_use *cutpoint;
    int *blocks; /* of activations, indexed as a binding's buffers */
} sc_visit;

/* A post gives the ticket to wait for; waiting for ticket 0 does nothing. */
int sc_write_work(sc_writer *w, sc_work *work); /* Takes the work, and gives its binding. */
void sc_write_instruction(sc_writer *w, sc_script_instruction added);
void sc_write_launch(sc_writer *w, const sc_placed_op *op, sc_pass pass);
int sc_write_post(sc_writer *w, sc_stream stream, sc_collective operation, int64_t bytes);
void sc_write_wait(sc_writer *w, sc_stream stream, int ticket);
void sc_write_meeting(sc_writer *w); /* once every stream is through */

#endif
