if(KEEL_LINUX)
  keel_unit_tests(archive_fixture)
endif()
