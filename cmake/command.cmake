# The command, build/keel. The target `command` is all that it needs to run.
pkg_check_modules(cli_libraries REQUIRED IMPORTED_TARGET jansson libdeflate nettle)

keel_sources(sources src/cli src/output)
list(FILTER sources EXCLUDE REGEX "/src/cli/(exec_keel_mount[.]c$|mount/)")
add_library(keel_cli OBJECT ${sources})
target_link_libraries(keel_cli PUBLIC keel PkgConfig::cli_libraries)

add_executable(command src/cli/exec_keel_mount.c)
set_target_properties(command PROPERTIES OUTPUT_NAME keel)
target_link_libraries(command PRIVATE keel_cli)
add_dependencies(command keel-server)
install(TARGETS command)

# The same command with src/cli/mount and src/mount, to which it hands `mount` and `umount`.
option(KEEL_FUSE "Build keel-mount, which alone links libfuse3" ON)
if(KEEL_FUSE)
  pkg_check_modules(fuse REQUIRED IMPORTED_TARGET fuse3>=3.12)
  keel_sources(sources src/cli/mount src/mount)
  add_executable(keel-mount ${sources})
  target_link_libraries(keel-mount PRIVATE keel_cli PkgConfig::fuse)
  add_dependencies(command keel-mount)
  install(TARGETS keel-mount DESTINATION ${helper_dir})
endif()

install(FILES packaging/completion.bash RENAME keel
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
