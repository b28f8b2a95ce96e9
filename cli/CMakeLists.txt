lockgate_library(cli EXCLUDE "/main\\.c$" LINK lockgate_broker lockgate_console lockgate_doctor lockgate_replay)

add_executable(lockgate main.c)
target_link_libraries(lockgate PRIVATE lockgate_cli)
set_target_properties(lockgate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
