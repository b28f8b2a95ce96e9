# Defines lockgate_tree_sitter: the tree-sitter library and its grammars for Python and bash.
# System copies are used when they are new enough. Otherwise the makers' npm packages are fetched once into a cache
# that all build folders share, checked against their digests, and compiled here.

if(DEFINED ENV{XDG_CACHE_HOME})
  set(default_cache $ENV{XDG_CACHE_HOME}/lockgate)
elseif(DEFINED ENV{HOME})
  set(default_cache $ENV{HOME}/.cache/lockgate)
else()
  set(default_cache ${PROJECT_BINARY_DIR}/downloads)
endif()
set(LOCKGATE_DOWNLOADS ${default_cache} CACHE PATH "Where fetched tarballs are kept; fill it to build offline")

# Sets `folder_variable` to the unpacked package.
function(lockgate_fetch_npm name version digest folder_variable)
  set(file ${name}-${version}.tgz)
  set(folder ${PROJECT_BINARY_DIR}/third-party/${name}-${version})
  set(${folder_variable} ${folder}/package PARENT_SCOPE)
  if(EXISTS ${folder}/unpacked)
    return()
  endif()

  file(MAKE_DIRECTORY ${folder})
  if(EXISTS ${LOCKGATE_DOWNLOADS}/${file})
    file(COPY_FILE ${LOCKGATE_DOWNLOADS}/${file} ${folder}/${file})
  else()
    message(STATUS "Fetching ${name} ${version} with npm")
    execute_process(COMMAND npm pack --silent --ignore-scripts ${name}@${version}
      WORKING_DIRECTORY ${folder} RESULT_VARIABLE failure OUTPUT_QUIET)
    if(failure)
      message(FATAL_ERROR "`npm pack ${name}@${version}` failed (${failure}). "
        "Install npm, or put ${file} in ${LOCKGATE_DOWNLOADS}.")
    endif()
  endif()
  file(SHA256 ${folder}/${file} actual)
  if(NOT actual STREQUAL digest)
    message(FATAL_ERROR "${file} has SHA-256 ${actual}, not ${digest}. Remove it from ${LOCKGATE_DOWNLOADS} if it is there.")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${folder}/${file} DESTINATION ${folder})
  file(TOUCH ${folder}/unpacked)

  # The rename keeps a half-written file from another build's sight. A cache that cannot be written is no error.
  string(MD5 writer ${PROJECT_BINARY_DIR})
  execute_process(COMMAND ${CMAKE_COMMAND} -E make_directory ${LOCKGATE_DOWNLOADS} ERROR_QUIET)
  file(COPY_FILE ${folder}/${file} ${LOCKGATE_DOWNLOADS}/${writer}.part RESULT ignored)
  file(RENAME ${LOCKGATE_DOWNLOADS}/${writer}.part ${LOCKGATE_DOWNLOADS}/${file} RESULT ignored)
endfunction()

pkg_check_modules(system_tree_sitter QUIET IMPORTED_TARGET GLOBAL tree-sitter>=0.25.1 tree-sitter-python>=0.25.0
  tree-sitter-bash>=0.25.1)
if(system_tree_sitter_FOUND)
  add_library(lockgate_tree_sitter ALIAS PkgConfig::system_tree_sitter)
  return()
endif()

lockgate_fetch_npm(tree-sitter 0.25.1 07aeba8dd71630e7e72b2d4ca3bd2680c3471824100cc5ebff44e78a6ed0b6d3 runtime)
lockgate_fetch_npm(tree-sitter-python 0.25.0 63b76b3fa8181fd79eaad4abcdb21e2babcb504dbfc7710a89934fa456d26096 python)
lockgate_fetch_npm(tree-sitter-bash 0.25.1 d4b2819508ea97cb8953fff7e304a610d443007bd395c8f03a15de9a8ae4a6f9 bash)
set(runtime ${runtime}/vendor/tree-sitter/lib)

add_library(lockgate_tree_sitter STATIC ${runtime}/src/lib.c
  ${python}/src/parser.c ${python}/src/scanner.c ${bash}/src/parser.c ${bash}/src/scanner.c)
target_include_directories(lockgate_tree_sitter SYSTEM PUBLIC ${runtime}/include PRIVATE ${runtime}/src)
target_compile_definitions(lockgate_tree_sitter PRIVATE _DEFAULT_SOURCE TREE_SITTER_HIDE_SYMBOLS)
target_compile_options(lockgate_tree_sitter PRIVATE -w -fstack-protector-strong -fno-semantic-interposition)
target_link_libraries(lockgate_tree_sitter PRIVATE lockgate_sanitizers)
set_target_properties(lockgate_tree_sitter PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
