if(NOT KEEL_LINUX)
  return()
endif()

# The engine, the volume store, the protocol and the servers, all in one process.
add_library(imagestore_fixture STATIC inprocess_store.c random_transaction.c)
target_link_libraries(imagestore_fixture PUBLIC fat_fixture)

keel_unit_tests(imagestore_fixture keel_model)
