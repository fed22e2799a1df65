# Copies the norm kernels with bugs in them, each of which PLANTED=NAME switches on.
#   cmake -DFROM=kernels/cuda/device -DOUT=FILE -P this
file(READ ${FROM}/groups.cuh text)
file(READ ${FROM}/norms.cu kernels)
string(APPEND text "${kernels}")

function(plant before after)
  string(FIND "${text}" "${before}" place)
  if(place EQUAL -1)
    message(FATAL_ERROR "The kernels no longer have '${before}'; plant that bug elsewhere")
  endif()
  string(REPLACE "${before}" "${after}" text "${text}")
  set(text "${text}" PARENT_SCOPE)
endfunction()

plant("__syncthreads(); /* The last" "if (!planted(first-barrier)) __syncthreads(); /*")
plant("__syncthreads(); /* This call" "if (!planted(second-barrier)) __syncthreads(); /*")
plant("sweep<N>(s.width, visit, x, " "sweep<N>(s.width + N * planted(overrun), visit, x, ")
plant("results + threadIdx.y * warps" "results + threadIdx.y * warps + 15 * planted(shared-overrun)")
plant("sweep<N>(s.width, add_up, x)" "sweep<N>(s.width, add_up, x + planted(misaligned))")
plant("distance > 0" "distance > planted(short-reduction)")
plant("sums = group_sum(sums);" "if (s.width || !planted(divergence)) sums = group_sum(sums);")

file(WRITE ${OUT} "#include <stdlib.h>
static const char *bug = getenv(\"PLANTED\");
#define planted(name) (bug && strcmp(bug, #name) == 0)
${text}")
