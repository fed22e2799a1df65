# Everything here needs libc alone.
sc_library(sc_model base model)
target_link_libraries(sc_model PUBLIC m)

if(NOT STAGECUT_BARE)
  sc_library(sc_core cluster schedule framework profile cost sim plan calibrate energy tune
    pipedream)
  target_link_libraries(sc_core PUBLIC sc_model)
  target_compile_options(sc_core PRIVATE -fno-semantic-interposition -fno-math-errno)
endif()
