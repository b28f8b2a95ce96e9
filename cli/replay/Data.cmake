# lockgate_copy_data(NAME SOURCE): the files of SOURCE, as the folder NAME of the build's and the installed data.
# They are copied, because an enclosure's user may not be able to read the checkout.
function(lockgate_copy_data name source)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${source} ${source}/*.py ${source}/*.css ${source}/*.yaml)
  file(REMOVE_RECURSE ${LOCKGATE_DATA_DIR}/${name})
  foreach(file IN LISTS files)
    configure_file(${source}/${file} ${LOCKGATE_DATA_DIR}/${name}/${file} COPYONLY NO_SOURCE_PERMISSIONS)
  endforeach()
  install(DIRECTORY ${LOCKGATE_DATA_DIR}/${name} DESTINATION lib/lockgate)
endfunction()

lockgate_copy_data(replay ${CMAKE_CURRENT_LIST_DIR}/data)
lockgate_copy_data(corpus ${PROJECT_SOURCE_DIR}/corpus)
