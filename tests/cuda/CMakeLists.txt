# The emulated kernels are built twice: plainly for the mocks, and under GCC's ASan and UBSan for
# the test programs, whose own copy the mocks then find first.
if(STAGECUT_BARE OR NOT TARGET stagecut-cuda OR NOT CMAKE_C_COMPILER_ID STREQUAL GNU)
  return()
endif()
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE asan
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT IS_ABSOLUTE ${asan} OR NOT CMOCKA_LIBRARY)
  message(STATUS "libasan or cmocka was not found: leaving out the CUDA plug-in's tests")
  return()
endif()
enable_language(CXX)
find_package(CUDAToolkit QUIET)
set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
set(folder ${CMAKE_CURRENT_BINARY_DIR}/doubles)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${folder})
include_directories(SYSTEM ${CUDAToolkit_INCLUDE_DIRS})

add_library(cuda_emulator SHARED emulator/emulator.c)
target_compile_options(cuda_emulator PRIVATE -fno-sanitize=all)

# emulated_kernels(NAME SOURCE...): .cu files, compiled as C++.
function(emulated_kernels name)
  add_library(${name} SHARED ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xc++)
  set_target_properties(${name} PROPERTIES CXX_STANDARD 17)
  target_compile_options(${name} PRIVATE -Og -g1 -fno-strict-aliasing -fno-exceptions)
  target_precompile_headers(${name} PRIVATE emulator/cuda_language.h)
  target_link_libraries(${name} PUBLIC cuda_emulator)
  target_link_options(${name} INTERFACE LINKER:--no-as-needed)
  if(name STREQUAL cuda_emulated) # ASan would take two sanitized copies for a mistake.
    target_compile_options(${name} PRIVATE -fno-sanitize=all)
  else()
    target_compile_options(${name} PRIVATE ${sanitize})
    target_link_options(${name} PUBLIC ${sanitize})
  endif()
endfunction()
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/device/*.cu)
emulated_kernels(cuda_emulated ${kernels})
emulated_kernels(cuda_sanitized ${kernels})

add_library(double_core SHARED doubles/core.c doubles/fabric.c doubles/power.c
            ${PROJECT_SOURCE_DIR}/kernels/values.c)
target_link_libraries(double_core PRIVATE sc_model)
add_custom_target(cuda_doubles)

# double(NAME VERSION SOURCE...): libNAME.so.VERSION. NVIDIA's symbols have that as their version.
function(double name version)
  add_library(double_${name} SHARED ${ARGN})
  set_target_properties(double_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  target_link_options(double_${name} PRIVATE LINKER:--default-symver)
  target_link_libraries(double_${name} PRIVATE double_core sc_model)
  add_dependencies(cuda_doubles double_${name})
endfunction()
double(cuda 1 doubles/driver.c)
double(nvidia-ml 1 doubles/nvml.c)
double(cudart ${CUDAToolkit_VERSION_MAJOR} doubles/cudart.c doubles/launches.c)
target_link_libraries(double_cudart PRIVATE cuda_emulated)
double(cublasLt ${CUDAToolkit_VERSION_MAJOR} doubles/cublaslt.c)
if(TARGET sc_cuda_cudnn)
  double(cudnn 9 doubles/cudnn.c)
  target_include_directories(double_cudnn SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  add_compile_definitions(SC_HAVE_CUDNN)
endif()
if(TARGET sc_cuda_nccl)
  double(nccl 2 doubles/nccl.c)
  target_include_directories(double_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
endif()

sc_cuda_plugin(lean) # as on a machine with neither cuDNN nor NCCL

# The test programs load a plug-in whose host code is sanitized too. Whole jobs load the real one.
set(host ${PROJECT_SOURCE_DIR}/kernels/cuda)
file(GLOB sources CONFIGURE_DEPENDS ${host}/*.c ${host}/cudnn/*.c)
add_library(sanitized MODULE $<TARGET_OBJECTS:sc_cuda_kernels>)
if(TARGET sc_cuda_cudnn)
  list(FILTER sources EXCLUDE REGEX "/without_cudnn\\.c$")
  target_include_directories(sanitized SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  target_link_libraries(sanitized PRIVATE ${CUDNN_LIBRARY})
else()
  list(FILTER sources EXCLUDE REGEX "/cudnn/[a-z_]+\\.c$")
endif()
if(TARGET sc_cuda_nccl)
  target_compile_definitions(sanitized PRIVATE SC_HAVE_NCCL)
  target_include_directories(sanitized SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(sanitized PRIVATE ${NCCL_LIBRARY})
else()
  list(FILTER sources EXCLUDE REGEX "/nccl\\.c$")
endif()
target_sources(sanitized PRIVATE ${sources})
target_compile_options(sanitized PRIVATE -O1 -g1 ${sanitize})
target_link_libraries(sanitized PRIVATE sc_cuda_libraries sc_model ${CMAKE_DL_LIBS})
target_link_options(sanitized PRIVATE ${sanitize} LINKER:--version-script=${host}/exports.map)
set_target_properties(sanitized PROPERTIES LINKER_LANGUAGE C CUDA_RUNTIME_LIBRARY None)

set(plugins PLUGIN="$<TARGET_FILE:sanitized>" LEAN_PLUGIN="$<TARGET_FILE:lean>")
add_dependencies(cuda_doubles stagecut-cuda lean sanitized)
foreach(name conformance device faults)
  sc_unit_test(cuda_${name} test_${name}.c sc_kernels sc_io double_core cuda_sanitized)
  target_compile_definitions(test_cuda_${name} PRIVATE ${plugins})
  add_dependencies(test_cuda_${name} cuda_doubles)
  set_tests_properties(cuda_${name} PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${folder} TIMEOUT 600)
endforeach()

set(device ${PROJECT_SOURCE_DIR}/kernels/cuda/device)
add_custom_command(OUTPUT planted.cpp
                   COMMAND ${CMAKE_COMMAND} -DFROM=${device} -DOUT=planted.cpp -P
                           ${CMAKE_CURRENT_SOURCE_DIR}/plant_bugs.cmake
                   DEPENDS plant_bugs.cmake ${device}/groups.cuh ${device}/norms.cu)
emulated_kernels(cuda_planted ${CMAKE_CURRENT_BINARY_DIR}/planted.cpp)
add_executable(planted test_conformance.c)
target_compile_definitions(planted PRIVATE ${plugins})
target_compile_options(planted PRIVATE -Wno-conversion)
target_link_libraries(planted PRIVATE sc_kernels sc_io double_core cuda_planted ${CMOCKA_LIBRARY})
sc_bats_test(cuda_planted ${CMAKE_CURRENT_SOURCE_DIR}/planted.bats)

sc_bats_test(cuda_gpu_check ${CMAKE_CURRENT_SOURCE_DIR}/gpu_check.bats)
if(TARGET stagecut-mpi)
  sc_bats_test(cuda_profile ${CMAKE_CURRENT_SOURCE_DIR}/profile.bats)
  sc_bats_test(cuda_links ${CMAKE_CURRENT_SOURCE_DIR}/links.bats)
  sc_bats_test(cuda_binding ${CMAKE_CURRENT_SOURCE_DIR}/binding.bats)
  sc_bats_test(cuda_gpu_check_job ${CMAKE_CURRENT_SOURCE_DIR}/gpu_check_job.bats)
  sc_bats_test(cuda_bundle ${CMAKE_CURRENT_SOURCE_DIR}/bundle.bats heavy)
endif()

# The real cuDNN, which can plan for a mere description of a GPU.
if(TARGET sc_cuda_cudnn AND CUDA_cuda_driver_LIBRARY MATCHES stubs)
  add_custom_command(OUTPUT null_driver.c
                     COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DSTUB=${CUDA_cuda_driver_LIBRARY}
                             -DOUT=null_driver.c -P ${CMAKE_CURRENT_SOURCE_DIR}/null_driver.cmake
                     DEPENDS null_driver.cmake)
  add_library(null_driver SHARED null_driver.c)
  target_compile_options(null_driver PRIVATE -O0 -fno-sanitize=all)
  set_target_properties(null_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                               LIBRARY_OUTPUT_DIRECTORY null_driver)
  set(sources cudnn/attention.c cudnn/graph.c matrix.c status.c)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/cuda/)
  sc_unit_test(cuda_graphs "test_graphs.c;${sources}" sc_cuda_libraries sc_model ${CUDNN_LIBRARY})
  target_include_directories(test_cuda_graphs SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  add_dependencies(test_cuda_graphs null_driver)
  set(environment LD_LIBRARY_PATH=$<TARGET_FILE_DIR:null_driver> CUDA_CACHE_DISABLE=1
                  ASAN_OPTIONS=detect_leaks=0)
  set_tests_properties(cuda_graphs PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endif()
