if(NOT KEEL_LINUX)
  return()
endif()

# Only the build that the Makefile's fuzzing targets configure, with clang, can link these.
# Any other just knows how to compile them, which the linter needs.
add_custom_target(fuzzers)

function(keel_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "WITH;LINK;WRAP")
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL fuzz_${name}.c fuzz.c ${_WITH})
  target_link_libraries(fuzz_${name} ${_LINK} keel PkgConfig::cmocka)
  list(TRANSFORM _WRAP PREPEND LINKER:--wrap=)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer LINKER:--wrap=getrandom ${_WRAP})
  add_dependencies(fuzzers fuzz_${name})
endfunction()

set(ext sparse.c sparse_image.c bounded_walk.c zero_crc.c)

keel_fuzzer(squashfs WITH rig_image.c sparse.c bounded_walk.c LINK squashfs_fixture)
keel_fuzzer(erofs WITH rig_image.c sparse.c bounded_walk.c zero_crc.c LINK erofs_fixture)
keel_fuzzer(tar WITH bounded_walk.c LINK archive_fixture)
keel_fuzzer(ext_read WITH ${ext} LINK ext_fixture)
keel_fuzzer(ext_replay WITH ${ext} LINK ext_fixture)
keel_fuzzer(ext_write WITH ${ext} LINK imagestore_fixture)
keel_fuzzer(detect WITH sparse.c sparse_image.c LINK detect_fixture ext_images)
keel_fuzzer(simg LINK keel_servers)
keel_fuzzer(indexed LINK keel_servers)
keel_fuzzer(decompress LINK archive_fixture)
keel_fuzzer(index WITH bounded_walk.c LINK index_fixture)
keel_fuzzer(zip WITH bounded_walk.c LINK archive_fixture)
keel_fuzzer(archive_events)
keel_fuzzer(replies WITH bounded_walk.c LINK vfs_fixture)
keel_fuzzer(oci LINK archive_fixture)
keel_fuzzer(journal WITH pending_tx.c LINK keel_pending)
keel_fuzzer(progress WITH pending_tx.c LINK keel_pending)
keel_fuzzer(patch LINK keel_sim PkgConfig::cli_libraries
  WRAP location_begin binary_has_id libdeflate_zlib_decompress)
