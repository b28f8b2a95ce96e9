lockgate_library(broker LINK lockgate_config ${CMAKE_DL_LIBS})

# Only its header: see http/server/microhttpd.h.
pkg_check_modules(microhttpd REQUIRED libmicrohttpd>=0.9.75)
target_include_directories(lockgate_broker SYSTEM PUBLIC ${microhttpd_INCLUDE_DIRS})

lockgate_copy_data(schemas ${PROJECT_SOURCE_DIR}/schemas)
