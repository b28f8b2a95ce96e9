lockgate_library(protocol PACKAGES libsodium LINK lockgate_common m)
