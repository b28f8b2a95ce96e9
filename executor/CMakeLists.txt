lockgate_library(executor LINK lockgate_common m)
