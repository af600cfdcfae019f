if(NOT KEEL_LINUX)
  return()
endif()

# The engine, the volume store, the protocol and the ext server, all in one process.
add_library(volume_fixture STATIC served.c)
target_link_libraries(volume_fixture PUBLIC ext_fixture)

keel_unit_tests(volume_fixture keel_model)
