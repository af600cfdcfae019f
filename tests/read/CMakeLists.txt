if(KEEL_LINUX)
  add_compile_definitions(CHECKOUT="${PROJECT_SOURCE_DIR}")
  keel_unit_tests()
endif()
