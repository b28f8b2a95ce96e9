# What `cmake --install` and the .deb hold, beyond the data that each folder installs under lib/lockgate.
set(packaging ${PROJECT_SOURCE_DIR}/packaging)

install(TARGETS lockgate DESTINATION bin)
install(DIRECTORY rules DESTINATION lib/lockgate)
install(DIRECTORY schemas DESTINATION share/lockgate)
install(DIRECTORY docs DESTINATION share/doc/lockgate)
install(FILES README.md ${packaging}/lockgate.yaml DESTINATION share/doc/lockgate)
install(FILES LICENSE DESTINATION share/doc/lockgate RENAME copyright)
install(FILES ${packaging}/lockgate.1 DESTINATION share/man/man1)
install(FILES ${packaging}/lockgate.bash DESTINATION share/bash-completion/completions RENAME lockgate)
install(FILES ${packaging}/apparmor DESTINATION share/lockgate)
# The units name no folder for the binary: systemd looks in /usr/local/bin and /usr/bin.
install(FILES ${packaging}/systemd/lockgate.service ${packaging}/systemd/lockgate-worker.service
  DESTINATION lib/systemd/system)
foreach(unit lockgate lockgate-worker)
  install(FILES ${packaging}/systemd/hardening.conf DESTINATION lib/systemd/system/${unit}.service.d)
endforeach()
install(FILES ${packaging}/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME lockgate.conf)
# Only the package writes outside its prefix.
install(FILES ${packaging}/lockgate.yaml DESTINATION /etc/lockgate COMPONENT etc EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};lockgate;Unspecified;/;${PROJECT_BINARY_DIR};lockgate;etc;/")
set(CPACK_PACKAGE_CONTACT "The lockgate maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs model-written Python behind a rule gate, in one-use sandboxes")
set(CPACK_PACKAGE_DESCRIPTION
  "Each block of code passes a gate driven by rule files, runs in a sandbox of\nits own, and is recorded in a tamper-evident audit log.")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libmicrohttpd12, libzmq5, python3 (>= 3.9)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libpq5, tzdata")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "bubblewrap, erofs-utils, firejail, libarchive13, python3-pip, qemu-system-x86, runc, runsc")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(file conffiles postinst postrm prerm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${packaging}/deb/${file})
endforeach()
include(CPack)
