tests_integration_tests_SOURCES += \
	tests/support/broker.c tests/support/broker.h \
	tests/support/cgroup.h \
	tests/support/check.c tests/support/check.h \
	tests/support/daemon.c tests/support/daemon.h \
	tests/support/defer.c tests/support/defer.h \
	tests/support/device.c tests/support/device.h \
	tests/support/error-page.c tests/support/error-page.h \
	tests/support/faulty.c tests/support/faulty.h \
	tests/support/json.c tests/support/json.h \
	tests/support/keeper.c tests/support/keeper.h \
	tests/support/memory.c tests/support/memory.h \
	tests/support/objects.c tests/support/objects.h \
	tests/support/pair.c tests/support/pair.h \
	tests/support/process.c tests/support/process.h \
	tests/support/procfs.c tests/support/procfs.h \
	tests/support/raw.c tests/support/raw.h \
	tests/support/scratch.c tests/support/scratch.h \
	tests/support/settings.c tests/support/settings.h \
	tests/support/hooks.c tests/support/support.h
