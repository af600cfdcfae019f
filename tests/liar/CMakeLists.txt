if(NOT KEEL_LINUX)
  return()
endif()

# keel-server itself, with four of its calls diverted. tests/e2e/lying.py runs it.
get_target_property(sources keel-server SOURCES)
get_target_property(libraries keel-server LINK_LIBRARIES)
add_executable(liar liar.c fields.c fiction.c ${sources})
target_link_libraries(liar PRIVATE ${libraries})
target_link_options(liar PRIVATE LINKER:--wrap=channel_enter,--wrap=recv,--wrap=send,--wrap=serve)
