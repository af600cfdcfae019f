if(KEEL_LINUX)
  add_library(dirstore_fixture STATIC fs_matrix.c tree_spec.c)
  target_link_libraries(dirstore_fixture keel keel_hosted tool_fixture)
  keel_unit_tests(dirstore_fixture)
  target_link_options(test_dirstore_barrier PRIVATE
    LINKER:--wrap=fsync,--wrap=syncfs,--wrap=pwrite64)
  target_link_options(test_dirstore_kill PRIVATE LINKER:--wrap=renameat2,--wrap=unlinkat)
endif()
