if(NOT KEEL_LINUX)
  return()
endif()

# Images in memory, e2fsprogs and Linux as oracles, and a device that records crash states.
add_library(ext_images STATIC mem_image.c recording_device.c snapshot.c)
target_link_libraries(ext_images PUBLIC keel_servers tool_fixture)

add_library(ext_fixture STATIC fixture.c growing.c leftovers.c sample_tree.c model.c workload.c)
target_link_libraries(ext_fixture PUBLIC ext_images)

keel_unit_tests(ext_fixture)
