/* A kind of GPU and its node, by their datasheets. docs/planning.md gives the file format. */
#ifndef SC_HARDWARE_H
#define SC_HARDWARE_H
#include <stdint.h>

/* Plain data. Rates are one way, for one GPU. */
typedef struct {
    char name[64];
    int64_t memory_bytes, reserve_bytes;
    double memory_bytes_per_s;
    double fp32_tflops, fp16_tflops, bf16_tflops, fp8_tflops; /* dense; 0 if it lacks the format */
    int multiprocessors, gpus_per_node;
    double node_bytes_per_s, network_bytes_per_s; /* line rates */
    double node_latency_s, network_latency_s;
    double launch_s;
    /* The shares of those peaks that large, well-shaped work reaches. */
    double matrix_efficiency, attention_efficiency, memory_efficiency, link_efficiency;
} sc_hardware;

#endif
