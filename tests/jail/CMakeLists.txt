if(NOT KEEL_LINUX)
  return()
endif()

add_executable(intruder intruder.c)
target_link_libraries(intruder keel_jail)

keel_unit_tests(squashfs_fixture PkgConfig::seccomp)
target_compile_definitions(test_jail PRIVATE INTRUDER_PATH="$<TARGET_FILE:intruder>"
  KEEL_SANITIZE=$<BOOL:${KEEL_SANITIZE}>)
add_dependencies(test_jail intruder)

add_library(prober MODULE prober.c)
target_link_libraries(prober keel_hosted ${CMAKE_DL_LIBS})
