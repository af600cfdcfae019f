add_library(os_common STATIC ../../os/common/pool.c ../../os/common/words.c
  ../../os/kernel/drivers/virtio_disk.c)
target_include_directories(os_common PUBLIC ../../os)
target_link_libraries(os_common keel)
keel_unit_tests(os_common)

# These run only inside the guest.
if(TARGET os_runtime)
  foreach(name blocks faults handles messages pointers)
    keel_flat_program(${name} programs/${name}.c programs/probe.c)
  endforeach()
endif()
