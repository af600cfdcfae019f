if(NOT KEEL_LINUX)
  return()
endif()

# The engine, the volume store, the protocol and the ext server, all in one process.
add_library(imagestore_fixture STATIC inprocess_store.c)
target_link_libraries(imagestore_fixture PUBLIC ext_fixture)

keel_unit_tests(imagestore_fixture keel_model)
