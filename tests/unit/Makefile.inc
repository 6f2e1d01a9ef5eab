tests_unit_tests_SOURCES += tests/unit/access.c
tests_unit_tests_SOURCES += tests/unit/cgroup-names.c
tests_unit_tests_SOURCES += tests/unit/config-helpers.h
tests_unit_tests_SOURCES += tests/unit/config-drop-ins.c
tests_unit_tests_SOURCES += tests/unit/config-errors.c
tests_unit_tests_SOURCES += tests/unit/config.c
tests_unit_tests_SOURCES += tests/unit/connection-state.c
tests_unit_tests_SOURCES += tests/unit/descriptor.c
tests_unit_tests_SOURCES += tests/unit/endpoint.c
tests_unit_tests_SOURCES += tests/unit/error.c
tests_unit_tests_SOURCES += tests/unit/interrupt.c \
	tests/unit/network.c
tests_unit_tests_SOURCES += tests/unit/size.c
tests_unit_tests_SOURCES += tests/unit/text.c
tests_unit_tests_SOURCES += tests/unit/wire.c

tests_unit_tests_LDADD += lib/librdmabroker.la
