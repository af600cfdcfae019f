if(NOT KEEL_LINUX)
  return()
endif()

add_executable(hostile_server hostile_server.c)
target_link_libraries(hostile_server keel_jail)

keel_unit_tests(squashfs_fixture PkgConfig::seccomp)
target_compile_definitions(test_jail PRIVATE INTRUDER_PATH="$<TARGET_FILE:hostile_server>"
  KEEL_SANITIZE=$<BOOL:${KEEL_SANITIZE}>)
add_dependencies(test_jail hostile_server)

add_library(probing_preload MODULE probing_preload.c)
target_link_libraries(probing_preload keel_hosted ${CMAKE_DL_LIBS})
