lockgate_library(console LINK lockgate_audit)
lockgate_copy_data(console ${CMAKE_CURRENT_SOURCE_DIR}/data)
configure_file(data/report_head.html ${LOCKGATE_DATA_DIR}/console/report_head.html COPYONLY NO_SOURCE_PERMISSIONS)
