lockgate_library(common PACKAGES jansson yaml-0.1 libseccomp libevent_core libutf8proc)
