if(NOT KEEL_LINUX)
  return()
endif()

add_library(keel_model STATIC generate.c model.c perform.c trial.c)
target_link_libraries(keel_model PUBLIC keel keel_hosted PkgConfig::cmocka)

keel_unit_tests(keel_model keel_sim)
