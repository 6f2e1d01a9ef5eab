tests_integration_tests_SOURCES += \
	tests/support/check.c tests/support/check.h \
	tests/support/daemon.c tests/support/daemon.h \
	tests/support/defer.c tests/support/defer.h \
	tests/support/error-page.c tests/support/error-page.h \
	tests/support/faulty.c tests/support/faulty.h \
	tests/support/fdstore.c tests/support/fdstore.h \
	tests/support/json.c tests/support/json.h \
	tests/support/memory.c tests/support/memory.h \
	tests/support/objects.c tests/support/objects.h \
	tests/support/pair.c tests/support/pair.h \
	tests/support/process.c tests/support/process.h \
	tests/support/procfs.c tests/support/procfs.h \
	tests/support/raw.c tests/support/raw.h \
	tests/support/scratch.c tests/support/scratch.h \
	tests/support/settings.c tests/support/settings.h \
	tests/support/systemd.c tests/support/systemd.h \
	tests/support/hooks.c tests/support/support.h
