# libkeel as other programs get it, shared and static. Both show only the symbols keel_*.
include(CMakePackageConfigHelpers)

set_target_properties(keel PROPERTIES OUTPUT_NAME keel-internal)
set(objects $<TARGET_OBJECTS:keel> $<TARGET_OBJECTS:keel_portable>)

pkg_check_modules(needs REQUIRED IMPORTED_TARGET jansson libdeflate nettle)
set(system_needs pthread ${CMAKE_DL_LIBS})

set(script ${PROJECT_SOURCE_DIR}/packaging/libkeel.map)
add_library(keel_shared SHARED ${objects})
add_library(keel::keel ALIAS keel_shared)
set_target_properties(keel_shared PROPERTIES OUTPUT_NAME keel EXPORT_NAME keel
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${script})
target_link_libraries(keel_shared PRIVATE PkgConfig::needs ${system_needs})
target_link_options(keel_shared PRIVATE LINKER:--version-script=${script},-z,relro,-z,now)

# Visibility means nothing to an archive. So this is one object, whose other symbols are local.
add_custom_command(OUTPUT libkeel.o
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--force-group-allocation -o libkeel.o
    -Wl,--whole-archive $<TARGET_FILE:keel>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=keel_* libkeel.o
  DEPENDS keel VERBATIM)
add_library(keel_static STATIC libkeel.o)
set_target_properties(keel_static PROPERTIES OUTPUT_NAME keel EXPORT_NAME static LINKER_LANGUAGE C)
target_link_libraries(keel_static INTERFACE ${needs_LIBRARIES} ${system_needs})

add_custom_target(library)
add_dependencies(library keel_shared keel_static keel-server)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/keel)
install(TARGETS keel_shared keel_static EXPORT keel INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT keel NAMESPACE keel:: FILE keelConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(keelConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/keelConfigVersion.cmake DESTINATION ${package_dir})

# pkg-config splits its paths into words, as a shell would.
foreach(name PREFIX FULL_LIBDIR FULL_INCLUDEDIR)
  string(REGEX REPLACE "[ #'\"\\]" "\\\\\\0" escaped_${name} "${CMAKE_INSTALL_${name}}")
endforeach()
string(JOIN " -l" static_needs ${needs_LIBRARIES} ${system_needs})
configure_file(packaging/keel.pc.in keel.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/keel.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
