file(GLOB sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(sc_cli OBJECT ${sources})
target_link_libraries(sc_cli PUBLIC sc_io)

add_executable(stagecut main.c)
target_link_libraries(stagecut PRIVATE sc_cli)
set_target_properties(stagecut PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS stagecut)
