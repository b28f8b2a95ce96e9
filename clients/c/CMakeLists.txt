lockgate_library(client LINK lockgate_service)
