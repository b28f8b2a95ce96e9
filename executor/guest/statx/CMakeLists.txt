# It names no C library, so that it takes `syscall` from whichever one a root has.
add_library(lockgate_statx MODULE module.c)
target_link_libraries(lockgate_statx PRIVATE lockgate_flags)
target_link_options(lockgate_statx PRIVATE -nostdlib)
set_target_properties(lockgate_statx PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${runner_dir})
add_dependencies(lockgate_executor lockgate_statx)
