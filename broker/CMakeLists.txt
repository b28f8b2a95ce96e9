lockgate_library(broker PACKAGES libsodium LINK lockgate_common m)
