if(KEEL_LINUX)
  keel_unit_tests(keel_servers tool_fixture)
endif()
