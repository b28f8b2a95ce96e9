lockgate_library(replay LINK lockgate_client lockgate_audit)
lockgate_copy_data(replay ${CMAKE_CURRENT_SOURCE_DIR}/data)
configure_file(data/report.html ${LOCKGATE_DATA_DIR}/replay/report.html COPYONLY NO_SOURCE_PERMISSIONS)
lockgate_copy_data(corpus ${PROJECT_SOURCE_DIR}/corpus)
