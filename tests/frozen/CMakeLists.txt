if(NOT STAGECUT_BARE)
  sc_bats_test(frozen ${CMAKE_CURRENT_SOURCE_DIR}/frozen.bats)
endif()
