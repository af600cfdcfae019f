# The command, build/keel, and its manual. The target `command` is all that it needs to run.
pkg_check_modules(cli_libraries REQUIRED IMPORTED_TARGET jansson nettle)

keel_sources(sources src/cli)
add_executable(command ${sources})
set_target_properties(command PROPERTIES OUTPUT_NAME keel)
target_link_libraries(command PRIVATE keel PkgConfig::cli_libraries)
add_dependencies(command keel-server)
install(TARGETS command)

add_custom_command(OUTPUT keel.1
  COMMAND scdoc < ${PROJECT_SOURCE_DIR}/man/keel.1.scd > keel.1
  DEPENDS man/keel.1.scd)
add_custom_target(manual DEPENDS keel.1)
install(FILES ${PROJECT_BINARY_DIR}/keel.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 OPTIONAL)

add_executable(bench-replace EXCLUDE_FROM_ALL bench/replace.c)
target_link_libraries(bench-replace PRIVATE keel)
