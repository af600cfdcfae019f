if(NOT KEEL_LINUX)
  return()
endif()

add_library(vfs_fixture STATIC memfs.c fixture.c)
target_link_libraries(vfs_fixture PUBLIC keel_servers keel PkgConfig::cmocka)
target_compile_definitions(vfs_fixture INTERFACE HELPER_PATH="$<TARGET_FILE:keel-server>")
add_dependencies(vfs_fixture keel-server)

keel_unit_tests(vfs_fixture squashfs_fixture)
