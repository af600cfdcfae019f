# Ring 3 links the very objects that Linux runs. Ring 0 has other flags, and compiles its own.
enable_language(ASM)

add_library(os_freestanding INTERFACE)
target_include_directories(os_freestanding INTERFACE .)
target_compile_options(os_freestanding INTERFACE -ffreestanding -fno-pie -ffunction-sections
  -fdata-sections -fno-asynchronous-unwind-tables)
target_link_options(os_freestanding INTERFACE -nostdlib -static -no-pie
  LINKER:--gc-sections,--build-id=none,-z,norelro,-z,max-page-size=4096)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

# Or the loops in memcpy() and memset() could be compiled into calls of themselves.
set_source_files_properties(common/string.c PROPERTIES COMPILE_OPTIONS -fno-builtin)

keel_sources(sources common runtime)
add_library(os_runtime STATIC ${sources} $<TARGET_OBJECTS:keel_portable>)
target_link_libraries(os_runtime PUBLIC os_freestanding)
target_compile_options(os_runtime PUBLIC -fstack-protector-strong)

# keel_flat_program(NAME SOURCE... [LIBRARIES LIBRARY...]) makes NAME.flat, as target flat-NAME.
function(keel_flat_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LIBRARIES)
  set(script ${PROJECT_SOURCE_DIR}/os/runtime/program.ld)
  add_executable(flat-${name} ${arg_UNPARSED_ARGUMENTS})
  set_target_properties(flat-${name} PROPERTIES OUTPUT_NAME ${name}.elf LINK_DEPENDS ${script}
    POSITION_INDEPENDENT_CODE OFF)
  target_link_options(flat-${name} PRIVATE -T ${script})
  target_link_libraries(flat-${name} ${arg_LIBRARIES} os_runtime)
  add_custom_command(TARGET flat-${name} POST_BUILD BYPRODUCTS ${name}.flat
    COMMAND ${CMAKE_OBJCOPY} -O binary ${name}.elf ${name}.flat)
endfunction()

# By its file, since the target would bring the shared codec libraries along.
set(servers $<TARGET_FILE:keel_servers>)
add_library(os_server OBJECT servers/server.c)
target_link_libraries(os_server os_runtime)
keel_flat_program(disk servers/disk.c
  LIBRARIES os_server ${servers} ${codecs_LDFLAGS} $<$<BOOL:${KEEL_LZO}>:lzo2>)
keel_flat_program(overlay servers/overlay.c LIBRARIES os_server ${servers})
keel_sources(sources shell)
keel_flat_program(shell ${sources} LIBRARIES deflate)

set(embedded disk.flat overlay.flat shell.flat)
list(TRANSFORM embedded PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
set_source_files_properties(kernel/programs.S PROPERTIES OBJECT_DEPENDS "${embedded}"
  COMPILE_OPTIONS -Wa,-I${CMAKE_CURRENT_BINARY_DIR})

keel_sources(sources kernel common ../src/base ../src/proto ../src/vfs)
add_executable(kernel ${sources} kernel/x86/boot.S kernel/x86/entry.S kernel/programs.S)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/kernel/kernel.ld)
set_target_properties(kernel PROPERTIES OUTPUT_NAME keel-kernel LINK_DEPENDS ${script}
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(kernel PRIVATE -nostdinc -isystem ${compiler_headers} -mcmodel=kernel
  -mgeneral-regs-only -mno-red-zone -fno-stack-protector -fcf-protection=none)
target_link_options(kernel PRIVATE -T ${script})
target_link_libraries(kernel os_freestanding)
install(TARGETS kernel DESTINATION ${helper_dir})
