if(NOT KEEL_LINUX)
  return()
endif()

add_library(index_fixture STATIC fixture.c model.c)
target_link_libraries(index_fixture PUBLIC keel_archives PkgConfig::cmocka)
keel_unit_tests(index_fixture)
