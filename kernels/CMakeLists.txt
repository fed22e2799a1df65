if(NOT STAGECUT_BARE)
  find_library(CBLAS_LIBRARY NAMES openblas cblas mkl_rt flexiblas)
  find_path(CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas)
endif()

sc_library(sc_kernels . cpu)
target_link_libraries(sc_kernels PUBLIC sc_model ${CMAKE_DL_LIBS})
if(CBLAS_LIBRARY AND CBLAS_INCLUDE_DIR)
  target_compile_definitions(sc_kernels PUBLIC SC_HAVE_BLAS)
  target_include_directories(sc_kernels SYSTEM PUBLIC ${CBLAS_INCLUDE_DIR})
  target_link_libraries(sc_kernels PUBLIC ${CBLAS_LIBRARY})
endif()

# Fast math lets the compiler vectorise sums, and exp and tanh through libmvec.
file(GLOB loops cpu/*.c)
list(FILTER loops EXCLUDE REGEX "/(blas|device|host)\\.c$")
set_source_files_properties(${loops} PROPERTIES COMPILE_OPTIONS "-O3;-ffast-math")
