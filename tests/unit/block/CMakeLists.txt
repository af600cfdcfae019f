if(NOT KEEL_LINUX)
  return()
endif()

# The part of keel-server that finds volumes, as a library.
pkg_check_modules(blkid REQUIRED IMPORTED_TARGET blkid)
file(GLOB detection CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/linux/server/detect*.c)
add_library(detect_fixture STATIC ${detection})
target_link_libraries(detect_fixture PUBLIC keel_servers keel PkgConfig::blkid)

keel_unit_tests(detect_fixture)
