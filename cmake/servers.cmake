# The filesystem servers and the block layer: every parser of images. They are portable, but the
# codecs' headers need the system's.
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libdeflate libzstd liblz4 liblzma zlib)

keel_sources(sources src/block src/disks src/servers src/detect)
add_library(keel_servers STATIC ${sources})
target_compile_options(keel_servers PRIVATE -ffreestanding -fstack-protector-strong)
target_compile_definitions(keel_servers PUBLIC KEEL_LZO=$<BOOL:${KEEL_LZO}>)
target_link_libraries(keel_servers PUBLIC PkgConfig::codecs INTERFACE keel)

if(KEEL_LZO)
  pkg_check_modules(lzo REQUIRED IMPORTED_TARGET lzo2)
  target_link_libraries(keel_servers PUBLIC PkgConfig::lzo)
endif()
