if(NOT KEEL_LINUX)
  return()
endif()

add_library(stream_fixture STATIC samples.c)
target_link_libraries(stream_fixture PUBLIC archive_fixture tool_fixture PkgConfig::cmocka)

keel_unit_tests(stream_fixture)
