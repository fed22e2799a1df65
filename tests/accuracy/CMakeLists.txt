if(NOT STAGECUT_BARE)
  sc_bats_test(accuracy ${CMAKE_CURRENT_SOURCE_DIR}/accuracy.bats heavy)
endif()
