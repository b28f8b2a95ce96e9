lockgate_library(broker LINK lockgate_config)
