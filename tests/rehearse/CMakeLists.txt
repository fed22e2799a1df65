if(NOT TARGET stagecut-mpi)
  return()
endif()

sc_unit_test(rehearse_script test_script.c sc_mpi sc_io)
sc_bats_test(rehearse_command ${CMAKE_CURRENT_SOURCE_DIR}/command.bats)
