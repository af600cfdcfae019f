if(NOT KEEL_LINUX)
  return()
endif()

# The part of keel-server that puts detection on a descriptor, as a library.
pkg_check_modules(blkid REQUIRED IMPORTED_TARGET blkid)
set(server ${PROJECT_SOURCE_DIR}/src/linux/server)
add_library(detect_fixture STATIC ${server}/blkid.c ${server}/fd_block.c)
target_link_libraries(detect_fixture PUBLIC keel_servers keel PkgConfig::blkid)

keel_unit_tests(detect_fixture tool_fixture)
