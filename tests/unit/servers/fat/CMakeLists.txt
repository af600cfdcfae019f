if(NOT KEEL_LINUX)
  return()
endif()

add_library(fat_fixture STATIC fixture.c leftovers.c model.c)
target_link_libraries(fat_fixture PUBLIC ext_fixture)

keel_unit_tests(fat_fixture)
