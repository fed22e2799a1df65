# Exports, given to the frameworks themselves. scripts/python-env installs those on first use.
if(NOT STAGECUT_BARE)
  sc_bats_test(frameworks ${CMAKE_CURRENT_SOURCE_DIR}/frameworks.bats heavy)
endif()
