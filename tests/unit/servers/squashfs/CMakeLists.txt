if(NOT KEEL_LINUX)
  return()
endif()

add_library(squashfs_fixture STATIC fixture.c source_tree.c)
target_link_libraries(squashfs_fixture PUBLIC keel_servers tool_fixture)
# The rig counts the blocks that the server decompresses.
target_link_options(squashfs_fixture INTERFACE
  LINKER:--wrap=sqfs_codec_unpack,--undefined=__wrap_sqfs_codec_unpack)

keel_unit_tests(squashfs_fixture)
