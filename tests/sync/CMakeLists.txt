if(KEEL_LINUX)
  keel_unit_tests(store_ground)
  target_link_options(test_sync_library PRIVATE LINKER:--wrap=realloc)
endif()
