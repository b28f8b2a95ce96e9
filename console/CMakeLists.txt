lockgate_library(console LINK lockgate_audit)
lockgate_copy_data(console ${CMAKE_CURRENT_SOURCE_DIR}/data)
