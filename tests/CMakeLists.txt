find_path(CMOCKA_INCLUDE_DIR cmocka.h)
find_library(CMOCKA_LIBRARY cmocka)
find_program(BATS bats)

# sc_unit_test(NAME SOURCE LIBRARY...): a cmocka program.
function(sc_unit_test name source)
  if(CMOCKA_INCLUDE_DIR AND CMOCKA_LIBRARY)
    add_executable(test_${name} ${source})
    target_include_directories(test_${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
    target_compile_options(test_${name} PRIVATE -Wno-conversion) # cmocka's macros convert.
    target_link_libraries(test_${name} PRIVATE ${ARGN} ${CMOCKA_LIBRARY})
    add_test(NAME ${name} COMMAND test_${name})
  endif()
endfunction()

# sc_bats_test(NAME FILE [LABEL]): command-line tests. The label "heavy" leaves them to
# scripts/test --all.
function(sc_bats_test name file)
  if(BATS)
    add_test(NAME ${name} COMMAND ${BATS} --print-output-on-failure ${file})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT STAGECUT_BUILD=${PROJECT_BINARY_DIR}
                                            LABELS "${ARGN}" TIMEOUT 900)
  endif()
endfunction()

if(NOT STAGECUT_TESTS)
  return()
endif()

if(NOT STAGECUT_BARE)
  file(GLOB units CONFIGURE_DEPENDS unit/test_*.c)
  foreach(source ${units})
    string(REGEX REPLACE ".*/test_(.*)\\.c" "unit_\\1" name ${source})
    sc_unit_test(${name} ${source} sc_io)
  endforeach()

  file(GLOB scripts CONFIGURE_DEPENDS cli/*.bats)
  foreach(script ${scripts})
    get_filename_component(name ${script} NAME_WE)
    sc_bats_test(cli_${name} ${script})
  endforeach()
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
