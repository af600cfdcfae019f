if(NOT KEEL_LINUX)
  return()
endif()

add_library(archive_fixture STATIC memory_input.c)
target_link_libraries(archive_fixture PUBLIC keel_archives)
