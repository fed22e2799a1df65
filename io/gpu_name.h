/* A GPU's name as nvidia-smi, a cloud or a person gives it. */
#ifndef SC_GPU_NAME_H
#define SC_GPU_NAME_H

typedef struct {
    char chip[64];       /* "h100pcie": equal for all the names of one chip on one kind of board */
    double memory_bytes; /* the nominal size, or 0 if the name has none */
} sc_gpu_name;

/* From "NVIDIA A100-SXM4-40GB", "Tesla V100 16 GB" or "h100-pcie". */
sc_gpu_name sc_gpu_name_read(const char *text);

#endif
