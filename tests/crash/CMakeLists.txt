add_library(keel_crash STATIC explore.c faults.c force.c generate.c foreign_changes.c scenarios.c script.c trial.c)
target_link_libraries(keel_crash PUBLIC keel_sim)
keel_unit_tests(keel_crash)

add_executable(crash main.c)
target_link_libraries(crash keel_crash)

# main.c holds each suite to its share of the total, so every one of its suites is listed here.
foreach(suite named every deep faults random random-twice random-faults foreign)
  add_test(NAME crash_${suite} COMMAND crash ${suite})
  set_tests_properties(crash_${suite} PROPERTIES LABELS crash TIMEOUT 7200)
endforeach()
