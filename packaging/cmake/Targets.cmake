# The build folder mirrors an installation, so the binary finds its data the same way in both.
set(LOCKGATE_DATA_DIR ${PROJECT_BINARY_DIR}/lib/lockgate)
file(MAKE_DIRECTORY ${LOCKGATE_DATA_DIR})

# lockgate_library(NAME [PACKAGES pkg-config-name...] [LINK target...])
# One static library, lockgate_NAME, from the C files in and beneath the current folder.
# EXCLUDE is a regular expression for files that belong to another target.
function(lockgate_library name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "PACKAGES;LINK" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  add_library(lockgate_${name} STATIC ${sources})
  target_link_libraries(lockgate_${name} PUBLIC lockgate_flags lockgate_sanitizers ${ARG_LINK})
  if(ARG_PACKAGES)
    pkg_check_modules(${name}_packages REQUIRED IMPORTED_TARGET ${ARG_PACKAGES})
    target_link_libraries(lockgate_${name} PUBLIC PkgConfig::${name}_packages)
  endif()
endfunction()

# lockgate_copy_data(NAME SOURCE): the files of SOURCE, as the folder NAME of the build's and the installed data.
# They are copied, because a test namespace's user may not be able to read the checkout.
function(lockgate_copy_data name source)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${source} ${source}/*.py ${source}/*.json ${source}/*.css ${source}/*.html ${source}/*.yaml)
  file(REMOVE_RECURSE ${LOCKGATE_DATA_DIR}/${name})
  foreach(file IN LISTS files)
    configure_file(${source}/${file} ${LOCKGATE_DATA_DIR}/${name}/${file} COPYONLY NO_SOURCE_PERMISSIONS)
  endforeach()
  install(DIRECTORY ${LOCKGATE_DATA_DIR}/${name} DESTINATION lib/lockgate)
endfunction()
