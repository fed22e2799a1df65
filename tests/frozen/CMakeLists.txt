if(NOT STAGECUT_BARE)
  sc_bats_test(frozen ${CMAKE_CURRENT_SOURCE_DIR}/frozen.bats)
  sc_unit_test(frozen_later_fields test_later_fields.c sc_io)
  set_source_files_properties(test_later_fields.c PROPERTIES
    COMPILE_DEFINITIONS HERE="${CMAKE_CURRENT_SOURCE_DIR}")
endif()
