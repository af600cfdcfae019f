keel_unit_tests()
