lockgate_library(console LINK lockgate_audit)
