lockgate_library(config LINK lockgate_protocol)
