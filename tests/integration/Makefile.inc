tests_integration_tests_SOURCES +=
tests_integration_tests_SOURCES += tests/integration/tool-helpers.h
tests_integration_tests_SOURCES += tests/integration/tool-listing.c
tests_integration_tests_SOURCES += tests/integration/tool-region.c
tests_integration_tests_SOURCES += tests/integration/tool-serve.c
tests_integration_tests_SOURCES += tests/integration/tool-transfer.c
tests_integration_tests_SOURCES += tests/integration/tool-usage.c
