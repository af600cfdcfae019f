add_library(os_common STATIC ../../os/common/allocator.c ../../os/common/parse.c
  ../../os/kernel/drivers/virtio_disk.c ../../os/runtime/time_zone.c)
target_include_directories(os_common PUBLIC ../../os)
target_link_libraries(os_common keel)
keel_unit_tests(os_common)

if(TARGET os_runtime)
  add_executable(boot_without_stdio boot_without_stdio.c)
  target_link_libraries(boot_without_stdio keel)

  # These run only inside the guest.
  foreach(name blocks faults handles messages pointers)
    keel_flat_program(${name} programs/${name}.c programs/scenario.c)
  endforeach()
endif()
