find_package(Threads REQUIRED)
lockgate_library(audit PACKAGES sqlite3>=3.35 LINK lockgate_config Threads::Threads ${CMAKE_DL_LIBS})

# Headers only: audit/store/postgres_session.c loads the library when a log is in PostgreSQL.
pkg_check_modules(libpq REQUIRED libpq>=14)
target_include_directories(lockgate_audit SYSTEM PRIVATE ${libpq_INCLUDE_DIRS})
