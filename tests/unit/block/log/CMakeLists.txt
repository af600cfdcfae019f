if(NOT KEEL_LINUX)
  return()
endif()

add_library(log_fixture STATIC toy_volume.c)
target_link_libraries(log_fixture PUBLIC keel_servers keel PkgConfig::cmocka)
target_compile_definitions(log_fixture PUBLIC FORMAT1="${CMAKE_CURRENT_SOURCE_DIR}/format1.img")

keel_unit_tests(log_fixture)
