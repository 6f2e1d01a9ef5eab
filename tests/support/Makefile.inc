tests_integration_tests_SOURCES +=
