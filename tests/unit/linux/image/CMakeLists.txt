if(NOT KEEL_LINUX)
  return()
endif()

keel_unit_tests(vfs_fixture squashfs_fixture)
target_link_options(test_image_open PRIVATE LINKER:--wrap=send)
