lockgate_library(doctor LINK lockgate_client)
lockgate_copy_data(doctor ${CMAKE_CURRENT_SOURCE_DIR}/data)
