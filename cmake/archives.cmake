# The readers of archives and container images. They run in a jailed helper of their own, so that
# keel-server does not spend milliseconds on loading libarchive.
pkg_check_modules(archive_libraries REQUIRED IMPORTED_TARGET libarchive libisal jansson nettle)
find_package(BZip2 REQUIRED)

keel_sources(sources src/archive)
add_library(keel_archives STATIC ${sources})
target_link_libraries(keel_archives PUBLIC keel_servers keel PkgConfig::archive_libraries BZip2::BZip2)

keel_sources(sources src/linux/archive_server)
add_executable(keel-archive ${sources})
target_link_libraries(keel-archive PRIVATE keel_jail keel_archives)
target_link_options(keel-archive PRIVATE -pie LINKER:-z,relro,-z,now)
install(TARGETS keel-archive DESTINATION ${helper_dir})
# Whatever needs keel-server may turn out to need this too.
add_dependencies(keel-server keel-archive)
