lockgate_library(replay LINK lockgate_client lockgate_audit)
lockgate_copy_data(replay ${CMAKE_CURRENT_SOURCE_DIR}/data)
lockgate_copy_data(corpus ${PROJECT_SOURCE_DIR}/corpus)
