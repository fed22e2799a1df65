if(NOT TARGET stagecut-mpi)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS scripted/*.c)
add_library(scripted MODULE ${sources})
target_link_libraries(scripted PRIVATE sc_model)
set_target_properties(scripted PROPERTIES PREFIX "")

file(GLOB scripts CONFIGURE_DEPENDS *.bats)
foreach(script ${scripts})
  get_filename_component(name ${script} NAME_WE)
  sc_bats_test(mpi_${name} ${script})
endforeach()
