if(NOT KEEL_LINUX)
  return()
endif()

# keel-server itself, with four of its calls wrapped. tests/e2e/lib/fake_server.py runs it.
get_target_property(sources keel-server SOURCES)
get_target_property(libraries keel-server LINK_LIBRARIES)
add_executable(fake_server fake_server.c reply_fields.c fake_tree.c ${sources})
target_link_libraries(fake_server PRIVATE ${libraries})
target_link_options(fake_server PRIVATE
  LINKER:--wrap=channel_enter,--wrap=recv,--wrap=send,--wrap=serve)
