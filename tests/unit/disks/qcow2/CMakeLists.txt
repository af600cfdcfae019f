if(NOT KEEL_LINUX)
  return()
endif()

add_library(qcow2_rig STATIC rig.c)
target_link_libraries(qcow2_rig PUBLIC keel_servers PkgConfig::cmocka)

add_library(qcow2_samples STATIC leftovers.c samples.c)
target_link_libraries(qcow2_samples PUBLIC qcow2_rig tool_fixture)

keel_unit_tests(qcow2_samples)
