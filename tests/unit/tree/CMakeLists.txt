if(KEEL_LINUX)
  keel_unit_tests()
endif()
