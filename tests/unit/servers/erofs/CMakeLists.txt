if(NOT KEEL_LINUX)
  return()
endif()

add_library(erofs_fixture STATIC ../rig.c ../rig_walk.c)
target_compile_definitions(erofs_fixture PRIVATE RIG_MOUNT=erofs_mount
  INTERFACE SAMPLES="${PROJECT_SOURCE_DIR}/tests/data/erofs")
target_link_libraries(erofs_fixture PUBLIC keel_servers PkgConfig::cmocka)
# The rig counts the blocks that the server decompresses.
target_link_options(erofs_fixture INTERFACE
  LINKER:--wrap=block_decode,--undefined=__wrap_block_decode)

keel_unit_tests(erofs_fixture)
