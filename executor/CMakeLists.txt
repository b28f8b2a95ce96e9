lockgate_library(executor
  EXCLUDE "/guest/[a-z]+/(exec_reader|guest_init|init|jail|module|resume|spawn|workspace_proc)\\.c$|/shim/[a-z_]+\\.c$"
  PACKAGES libevent_extra LINK lockgate_config)
target_sources(lockgate_executor PRIVATE shim/image_file.c)

# Headers only: backends/microvm/vmlinux.c loads the library when an image is built.
pkg_check_modules(libarchive REQUIRED libarchive>=3.4)
target_include_directories(lockgate_executor SYSTEM PRIVATE ${libarchive_INCLUDE_DIRS})

# A program of its own, so that it starts quickly and stays small.
file(GLOB shim_sources CONFIGURE_DEPENDS shim/*.c)
add_executable(lockgate_shim ${shim_sources})
target_link_libraries(lockgate_shim PRIVATE lockgate_common)
set_target_properties(lockgate_shim PROPERTIES OUTPUT_NAME shim RUNTIME_OUTPUT_DIRECTORY ${LOCKGATE_DATA_DIR})
add_dependencies(lockgate_executor lockgate_shim)
install(TARGETS lockgate_shim DESTINATION lib/lockgate)

# What follows runs inside sandboxes, and is copied into each root from the runner folder.
set(runner_dir ${LOCKGATE_DATA_DIR}/runner)
add_subdirectory(guest/statx)
add_subdirectory(guest/sysinfo)

# Any CPython's headers will do: the module uses the stable ABI.
find_path(PYTHON_HEADERS Python.h PATH_SUFFIXES
  python3.9 python3.10 python3.11 python3.12 python3.13 python3.14 python3.15 REQUIRED)
add_library(lockgate_jail MODULE guest/jail/module.c guest/jail/spawn.c guest/jail/jail.c guest/jail/scratch.c
  guest/jail/workspace_proc.c
  ../common/base.c ../common/error.c ../common/io.c ../common/confinement/landlock.c ../common/confinement/privileges.c)
target_include_directories(lockgate_jail SYSTEM PRIVATE ${PYTHON_HEADERS})
target_link_libraries(lockgate_jail PRIVATE lockgate_flags)
set_target_properties(lockgate_jail PROPERTIES PREFIX "_" SUFFIX ".abi3.so" C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${runner_dir})

# Static, because it is started once per job and the dynamic loader would triple the cost.
add_executable(lockgate_init guest/jail/init.c guest/jail/exec_reader.c)
target_link_libraries(lockgate_init PRIVATE lockgate_flags)
target_link_options(lockgate_init PRIVATE -static -s LINKER:--gc-sections)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64) # see bare_start.h
  # Optimised in every build, since clang would otherwise call memset and memcpy.
  set_source_files_properties(guest/jail/init.c guest/jail/exec_reader.c PROPERTIES
    COMPILE_OPTIONS "-fno-stack-protector;-ffreestanding;-O2")
  target_link_options(lockgate_init PRIVATE -nostdlib LINKER:--entry=bare_main,-z,noseparate-code)
endif()
set_target_properties(lockgate_init PROPERTIES OUTPUT_NAME init RUNTIME_OUTPUT_DIRECTORY ${runner_dir})

# The first process of a microVM, which `lockgate image build` puts in the initial RAM disk.
add_executable(lockgate_guest_init guest/microvm/guest_init.c guest/microvm/resume.c guest/jail/scratch.c
  ../common/base.c ../common/error.c ../common/io.c)
target_link_libraries(lockgate_guest_init PRIVATE lockgate_flags)
target_link_options(lockgate_guest_init PRIVATE -static -s LINKER:--gc-sections)
set_target_properties(lockgate_guest_init PROPERTIES OUTPUT_NAME init
  RUNTIME_OUTPUT_DIRECTORY ${LOCKGATE_DATA_DIR}/guest)
configure_file(guest/microvm/needs.py ${LOCKGATE_DATA_DIR}/guest/needs.py COPYONLY)
add_dependencies(lockgate_executor lockgate_guest_init)
install(DIRECTORY ${LOCKGATE_DATA_DIR}/guest DESTINATION lib/lockgate USE_SOURCE_PERMISSIONS)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/guest/runner guest/runner/*.py)
foreach(script IN LISTS scripts)
  configure_file(guest/runner/${script} ${runner_dir}/${script} COPYONLY)
  list(APPEND copied_scripts ${runner_dir}/${script})
endforeach()

# Saves the default interpreter a fifth of a cold start. Any other version compiles the source as it loads.
find_program(DEFAULT_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED)
add_custom_command(OUTPUT runner_compiled DEPENDS ${copied_scripts} COMMENT "Compiling the runner"
  COMMAND ${DEFAULT_PYTHON} -m compileall -fq --invalidation-mode checked-hash -d /opt/lockgate/lockgate_runner
          ${runner_dir}/lockgate_runner
  COMMAND ${CMAKE_COMMAND} -E touch runner_compiled)
add_custom_target(lockgate_runner DEPENDS runner_compiled)
add_dependencies(lockgate_executor lockgate_jail lockgate_init lockgate_runner)
install(DIRECTORY ${runner_dir} DESTINATION lib/lockgate USE_SOURCE_PERMISSIONS)
