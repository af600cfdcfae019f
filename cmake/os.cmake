# The microkernel, build/keel-kernel, wherever it can be built.
option(KEEL_KERNEL "Build the microkernel" ON)

if(NOT KEEL_KERNEL OR KEEL_SANITIZE)
  return()
elseif(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(reason "it is x86-64 code, and this compiler and its libraries are for ${CMAKE_SYSTEM_PROCESSOR}")
  add_custom_target(kernel ALL ${CMAKE_COMMAND} -E echo "The microkernel is left out: ${reason}." VERBATIM)
else()
  add_subdirectory(os)
  add_subdirectory(examples/microkernel)
endif()
add_dependencies(command kernel)
