if(NOT KEEL_LINUX)
  return()
endif()

add_library(tar_fixture STATIC fixture.c)
target_link_libraries(tar_fixture PUBLIC archive_fixture PkgConfig::cmocka)
keel_unit_tests(tar_fixture)
