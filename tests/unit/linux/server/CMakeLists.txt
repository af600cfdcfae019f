if(NOT KEEL_LINUX)
  return()
endif()

keel_unit_tests(detect_fixture)
target_link_options(test_fd_block PRIVATE
  LINKER:--wrap=pwrite64,--wrap=fallocate64,--wrap=lseek64)
