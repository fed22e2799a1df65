if(STAGECUT_BARE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${sources})
  string(REGEX REPLACE ".*/test_(.*)\\.c" "models_\\1" name ${source})
  sc_unit_test(${name} ${source} sc_kernels sc_io)
endforeach()

sc_bats_test(models_transformers ${CMAKE_CURRENT_SOURCE_DIR}/transformers.bats heavy)
