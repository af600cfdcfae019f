# Programs that use libkeel. This directory also builds by itself, against an installed keel.
cmake_minimum_required(VERSION 3.18)
project(keel_examples LANGUAGES C)

if(NOT TARGET keel::keel)
  find_package(keel 0.1 REQUIRED)
endif()

foreach(name config-update image-cat updater)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} keel::keel)
endforeach()
