cmake_minimum_required(VERSION 3.18)
project(keel VERSION 0.1.0 LANGUAGES C)

include(GNUInstallDirs)

string(COMPARE EQUAL "${CMAKE_SYSTEM_NAME}" Linux on_linux)
option(KEEL_LINUX "Build the Linux host: directory store, jail, jobs and command" ${on_linux})
option(KEEL_LZO "Read LZO images; links the server helper against liblzo2 (GPL)" ON)
option(KEEL_SANITIZE "Build under ASan and UBSan" OFF)
option(KEEL_TESTS "Build the tests" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

# An implementation of a seam takes every argument that the seam defines.
add_compile_options(-Wall -Wextra -Wconversion -Werror -Wshadow -Wvla -Wformat=2
  -Wstrict-prototypes -Wmissing-prototypes -Wno-unused-parameter)
if(KEEL_SANITIZE)
  # Instrumented arithmetic hides value ranges from GCC. The plain build checks conversions.
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
    -Wno-conversion -Wno-sign-conversion)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(include src)

# Set `variable` to every C file in and below the given folders.
function(keel_sources variable)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# Portable code sees the compiler's headers, and none of the system's.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=include
  OUTPUT_VARIABLE compiler_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
keel_sources(sources src/base src/proto src/tx src/vfs src/imagestore)
add_library(keel_portable OBJECT ${sources})
target_compile_options(keel_portable PRIVATE -ffreestanding -nostdinc -isystem ${compiler_headers})

add_library(keel_hosted INTERFACE)
target_compile_definitions(keel_hosted INTERFACE _GNU_SOURCE _FILE_OFFSET_BITS=64
  KEEL_VERSION="${PROJECT_VERSION}")
target_compile_options(keel_hosted INTERFACE -fstack-protector-strong)

# The library with its internals in reach, for keel's own programs and tests.
add_library(keel STATIC $<TARGET_OBJECTS:keel_portable>)
install(DIRECTORY include/keel TYPE INCLUDE)

if(KEEL_LINUX)
  find_package(Threads REQUIRED)
  find_package(PkgConfig REQUIRED)

  # These folders of src/linux are the jailed helpers: none of that goes into the library.
  keel_sources(sources src/linux src/tree src/location src/output src/jobs)
  list(FILTER sources EXCLUDE REGEX "/src/linux/(jail|server|archive_server)/")
  target_sources(keel PRIVATE ${sources})
  pkg_check_modules(nettle REQUIRED IMPORTED_TARGET nettle)
  target_link_libraries(keel PUBLIC keel_hosted Threads::Threads ${CMAKE_DL_LIBS} PkgConfig::nettle)

  include(cmake/library.cmake)
  include(cmake/servers.cmake)
  include(cmake/helper.cmake)
  include(cmake/archives.cmake)
  include(cmake/command.cmake)
  include(cmake/manual.cmake)
  include(cmake/os.cmake)
  add_subdirectory(bench)
  add_subdirectory(examples)
else()
  target_sources(keel PRIVATE src/nohost/stubs.c)
  install(TARGETS keel)
endif()

if(KEEL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
