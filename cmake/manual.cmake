# The man pages.
set(pages keel.1 libkeel.3)
foreach(page ${pages})
  string(REGEX MATCH [0-9]$ section ${page})
  add_custom_command(OUTPUT ${page}
    COMMAND scdoc < ${PROJECT_SOURCE_DIR}/man/${page}.scd > ${page}
    DEPENDS man/${page}.scd)
  install(FILES ${PROJECT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()
add_custom_target(manual ALL DEPENDS ${pages})

# Prints the tables of commands and flags, for `make docs` and for the test that the docs are
# current. The generated text is checked in, so building and installing never run this.
add_executable(dump-tables scripts/docgen/dump_tables.c src/cli/exec_keel_mount.c
  "$<FILTER:$<TARGET_OBJECTS:keel_cli>,EXCLUDE,/main[.]c[.]o$>")
target_link_libraries(dump-tables PRIVATE keel PkgConfig::cli_libraries)
