if HAVE_CMOCKA
check_PROGRAMS += tests/unit-tests tests/integration-tests
endif

TEST_CFLAGS = -std=gnu11 -pthread -Wall -Wextra $(CMOCKA_CFLAGS) $(VERBS_CFLAGS) $(JSON_CFLAGS) \
	$(EVENT_CFLAGS)
TEST_RUNNER = tests/runner/runner.c tests/runner/test.h

tests_unit_tests_SOURCES = $(TEST_RUNNER)
tests_unit_tests_CFLAGS = $(TEST_CFLAGS)
tests_unit_tests_LDADD = daemon/libdaemon.la proto/libproto.la $(PROTOBUF_C_LIBS) $(JSON_LIBS) \
	$(CMOCKA_LIBS)

tests_integration_tests_SOURCES = $(TEST_RUNNER)
tests_integration_tests_CFLAGS = $(TEST_CFLAGS)
tests_integration_tests_LDADD = lib/librdmabroker.la proto/libproto.la $(PROTOBUF_C_LIBS) \
	$(JSON_LIBS) $(VERBS_LIBS) $(CMOCKA_LIBS)

include tests/unit/Makefile.inc
include tests/support/Makefile.inc
include tests/integration/Makefile.inc
