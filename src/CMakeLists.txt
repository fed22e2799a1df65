# These two need libc alone, so that the backends build on a bare GPU machine.
sc_library(sc_model base model)
target_link_libraries(sc_model PUBLIC m)
# A search spends its time in small functions, which these let the compiler inline.
set(inlining -fno-semantic-interposition -fno-math-errno)
if(NOT STAGECUT_SANITIZE AND NOT STAGECUT_FUZZ)
  list(APPEND inlining $<$<CONFIG:Release>:-O3>)
endif()
target_compile_options(sc_model PRIVATE ${inlining})

if(NOT STAGECUT_BARE)
  sc_library(sc_core cluster schedule framework profile cost sim plan calibrate energy tune
    pipedream)
  find_package(Threads REQUIRED) # Only the planner calls base/parallel.c.
  target_link_libraries(sc_core PUBLIC sc_model Threads::Threads)
  sc_need(sc_core pcre2-8 pcre2.h)
  target_compile_options(sc_core PRIVATE ${inlining})
endif()
