add_library(keel_pending STATIC listing.c pending.c)
target_link_libraries(keel_pending PUBLIC keel_crash PkgConfig::cmocka)
target_compile_definitions(keel_pending PUBLIC FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}")
keel_unit_tests(keel_pending)

add_executable(capture_fixtures capture.c)
target_link_libraries(capture_fixtures keel_pending)
