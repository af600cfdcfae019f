if(NOT KEEL_LINUX)
  return()
endif()

add_library(squashfs_fixture STATIC ../rig.c ../rig_walk.c source_tree.c)
target_compile_definitions(squashfs_fixture PRIVATE RIG_MOUNT=squashfs_mount)
target_link_libraries(squashfs_fixture PUBLIC keel_servers tool_fixture)
# The rig counts the blocks that the server decompresses.
target_link_options(squashfs_fixture INTERFACE
  LINKER:--wrap=block_decode,--undefined=__wrap_block_decode)

keel_unit_tests(squashfs_fixture)
