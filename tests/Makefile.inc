if HAVE_CMOCKA
check_PROGRAMS += tests/unit-tests tests/integration-tests tests/runner-samples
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

tests_runner_samples_SOURCES = $(TEST_RUNNER) tests/runner/samples.c
tests_runner_samples_CFLAGS = $(TEST_CFLAGS)
tests_runner_samples_LDADD = $(CMOCKA_LIBS)

EXTRA_DIST += tests/.clang-tidy tests/abi tests/cluster tests/guest tests/layout tests/mlx5-model tests/programs \
	tests/container tests/runner/check

include tests/unit/Makefile.inc
include tests/support/Makefile.inc
include tests/integration/Makefile.inc
include tests/faults/Makefile.inc
include tests/soak/Makefile.inc
include tests/bench/Makefile.inc
include tests/fuzz/Makefile.inc

# An installation under stage/ that has the examples and test programs too. Tests run from it, as
# libtool's wrapper scripts are slow under emulation.
STAGE_EXTRAS = $(noinst_PROGRAMS) $(check_PROGRAMS)

.PHONY: stage
stage: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) stage.stamp

stage.stamp: Makefile $(PROGRAMS) $(LTLIBRARIES) $(DATA) $(HEADERS) $(check_PROGRAMS)
	rm -rf stage
	$(MAKE) $(AM_MAKEFLAGS) install DESTDIR='$(abs_builddir)/stage'
	$(MKDIR_P) 'stage$(bindir)'
	$(LIBTOOL) --mode=install $(INSTALL_PROGRAM) $(STAGE_EXTRAS) '$(abs_builddir)/stage$(bindir)'
	chmod -R a+rX stage
	touch $@

# How clang-tidy and clangd are to read the source.
compile_flags.txt: Makefile $(BUILT_SOURCES)
	$(AM_V_GEN)printf '%s\n' $(DEFS) $(AM_CPPFLAGS) $(TEST_CFLAGS) $(SYSTEMD_CFLAGS) \
		$(SMARTCOLS_CFLAGS) $(INSTALLED_FOLDERS) -DSYSCONFDIR='"$(sysconfdir)"' >$@

CLEANFILES += stage.stamp compile_flags.txt

clean-local:
	rm -rf stage
