keel_unit_tests(keel_sim)
