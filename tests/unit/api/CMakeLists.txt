if(NOT KEEL_LINUX)
  return()
endif()

add_compile_definitions(CHECKOUT="${PROJECT_SOURCE_DIR}" HELPER_PATH="$<TARGET_FILE:keel-server>"
  ARCHIVE_HELPER_PATH="$<TARGET_FILE:keel-archive>")
keel_unit_tests(dirstore_fixture)
target_link_libraries(test_library PkgConfig::needs)
target_link_options(test_library PRIVATE LINKER:--wrap=umask)
add_dependencies(test_library keel-server)
target_link_options(test_sync_library PRIVATE LINKER:--wrap=realloc)
target_link_options(test_edit_library PRIVATE LINKER:--wrap=realloc)
target_link_options(test_image_flags PRIVATE LINKER:--wrap=realloc)
add_dependencies(test_image_flags keel-server)
