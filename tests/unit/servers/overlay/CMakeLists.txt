if(NOT KEEL_LINUX)
  return()
endif()

add_library(overlay_fixture STATIC compare.c fixture.c differential.c)
target_link_libraries(overlay_fixture PUBLIC vfs_fixture squashfs_fixture keel_hosted)
target_compile_definitions(overlay_fixture INTERFACE
  APPLY_LAYER="${CMAKE_CURRENT_SOURCE_DIR}/apply_layer.py")

keel_unit_tests(overlay_fixture)
