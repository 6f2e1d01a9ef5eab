tests_unit_tests_SOURCES +=
