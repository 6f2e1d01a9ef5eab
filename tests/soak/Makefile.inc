tests_integration_tests_SOURCES += tests/soak/client.c tests/soak/jobs.c \
	tests/soak/operator.c tests/soak/rare-jobs.c tests/soak/soak.c \
	tests/soak/soak.h tests/soak/visits.c
