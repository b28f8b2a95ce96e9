lockgate_library(common PACKAGES jansson yaml-0.1 libseccomp libevent_core libutf8proc)

# Only its header: see libzmq.h.
pkg_check_modules(zmq REQUIRED libzmq)
find_path(ZMQ_HEADERS zmq.h HINTS ${zmq_INCLUDEDIR} REQUIRED)
target_include_directories(lockgate_common SYSTEM PUBLIC ${ZMQ_HEADERS})
