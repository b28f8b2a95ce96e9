lockgate_library(cli EXCLUDE "/main\\.c$" PACKAGES libsodium libevent_extra LINK lockgate_common ${role_libraries} m)

add_executable(lockgate main.c)
target_link_libraries(lockgate PRIVATE lockgate_cli)
set_target_properties(lockgate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

lockgate_copy_data(doctor ${CMAKE_CURRENT_SOURCE_DIR}/doctor/data)
lockgate_copy_data(replay ${CMAKE_CURRENT_SOURCE_DIR}/replay/data)
lockgate_copy_data(corpus ${PROJECT_SOURCE_DIR}/corpus)
