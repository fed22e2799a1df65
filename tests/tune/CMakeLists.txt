if(NOT STAGECUT_BARE)
  sc_bats_test(tune_pytorch ${CMAKE_CURRENT_SOURCE_DIR}/pytorch.bats heavy)
  sc_bats_test(tune_kills ${CMAKE_CURRENT_SOURCE_DIR}/kills.bats heavy)
endif()
