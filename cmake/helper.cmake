# The jailed helper, keel-server, and where the library looks for it.
set(helper_dir ${CMAKE_INSTALL_LIBEXECDIR}/keel)
file(RELATIVE_PATH helper_from_bin
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/keel)
file(RELATIVE_PATH helper_from_lib
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/keel)
set_property(SOURCE src/linux/image/helper_path.c APPEND PROPERTY COMPILE_DEFINITIONS
  KEEL_LIBEXEC="${CMAKE_INSTALL_FULL_LIBEXECDIR}/keel"
  KEEL_LIBEXEC_FROM_BIN="${helper_from_bin}" KEEL_LIBEXEC_FROM_LIB="${helper_from_lib}")

pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(blkid REQUIRED IMPORTED_TARGET blkid)

# The jail is a library of its own, so that tests can put another program in it.
keel_sources(sources src/linux/jail)
add_library(keel_jail STATIC ${sources})
target_compile_definitions(keel_jail PRIVATE KEEL_SANITIZE=$<BOOL:${KEEL_SANITIZE}>)
target_link_libraries(keel_jail PUBLIC keel PkgConfig::seccomp)

keel_sources(sources src/linux/server)
add_executable(keel-server ${sources})
target_link_libraries(keel-server PRIVATE keel_jail keel_servers keel PkgConfig::blkid)
target_link_options(keel-server PRIVATE -pie LINKER:-z,relro,-z,now)
install(TARGETS keel-server DESTINATION ${helper_dir})
