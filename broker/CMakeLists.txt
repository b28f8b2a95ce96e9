lockgate_library(broker PACKAGES libzmq libsodium LINK lockgate_common m)
