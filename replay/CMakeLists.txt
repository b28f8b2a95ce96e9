lockgate_library(replay EXCLUDE "/vm/observer\\.c$" LINK lockgate_client lockgate_audit)
lockgate_copy_data(replay ${CMAKE_CURRENT_SOURCE_DIR}/data)
lockgate_copy_data(corpus ${PROJECT_SOURCE_DIR}/corpus)

# The first process of a virtual machine under replay. It is installed with the guest's init.
add_executable(lockgate_observer vm/observer.c namespace/process_scan.c
  ../common/base.c ../common/buffer.c ../common/clock.c ../common/error.c ../common/io.c ../common/table.c)
target_link_libraries(lockgate_observer PRIVATE lockgate_flags)
target_link_options(lockgate_observer PRIVATE -static -s LINKER:--gc-sections)
set_target_properties(lockgate_observer PROPERTIES OUTPUT_NAME observer
  RUNTIME_OUTPUT_DIRECTORY ${LOCKGATE_DATA_DIR}/guest)
add_dependencies(lockgate_replay lockgate_observer)
