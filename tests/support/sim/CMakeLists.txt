file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX /test_[^/]*$)
add_library(keel_sim STATIC ${sources})
target_link_libraries(keel_sim PUBLIC keel keel_hosted)

keel_unit_tests(keel_sim)
