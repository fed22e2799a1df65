find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_library(JANSSON_LIBRARY jansson REQUIRED)
find_path(EVENT_INCLUDE_DIR event2/http.h REQUIRED)
find_library(EVENT_LIBRARY event REQUIRED)
find_path(YAML_INCLUDE_DIR yaml.h REQUIRED)
find_library(YAML_LIBRARY yaml REQUIRED)
find_package(HDF5 1.10.2 REQUIRED COMPONENTS C)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(sc_io STATIC ${sources})
target_include_directories(sc_io SYSTEM PUBLIC ${JANSSON_INCLUDE_DIR} ${HDF5_C_INCLUDE_DIRS})
target_link_libraries(sc_io PUBLIC sc_core ${JANSSON_LIBRARY} ${HDF5_C_LIBRARIES})
target_include_directories(sc_io SYSTEM PRIVATE ${EVENT_INCLUDE_DIR})
target_link_libraries(sc_io PUBLIC ${EVENT_LIBRARY})

target_include_directories(sc_io SYSTEM PRIVATE ${YAML_INCLUDE_DIR})
target_link_libraries(sc_io PUBLIC ${YAML_LIBRARY})

# We make no parallel calls, but that build's header includes mpi.h.
if(HDF5_IS_PARALLEL)
  find_package(MPI REQUIRED COMPONENTS C)
  target_link_libraries(sc_io PUBLIC MPI::MPI_C)
endif()

include(embed.cmake)
sc_embed(models)
sc_embed(hardware)
