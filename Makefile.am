ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include $(top_builddir)/config.h -I$(top_srcdir) -I$(top_builddir) \
	-I$(top_srcdir)/lib -I$(top_srcdir)/proto/include $(PROTOBUF_C_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra -Wconversion -Wshadow \
	-Wstrict-prototypes -Wmissing-prototypes -Wformat=2 $(WERROR)

bin_PROGRAMS =
sbin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .ci .clang-format .clang-tidy LICENSE run scripts CHANGELOG.md CONTRIBUTING.md \
	README.md .dockerignore Containerfile kubernetes

include proto/Makefile.inc
include lib/Makefile.inc
include lib/verbs/Makefile.inc
include lib/rdmacm/Makefile.inc
include daemon/Makefile.inc
include keeper/Makefile.inc
include client/Makefile.inc
include client/examples/Makefile.inc
include slurm/Makefile.inc
include systemd/Makefile.inc
include monitoring/Makefile.inc
include docs/Makefile.inc
include tests/Makefile.inc

# The other tests need a daemon or a guest; ./run test runs them.
if HAVE_CMOCKA
TESTS = tests/unit-tests
endif
AM_TESTS_ENVIRONMENT = export RBK_TEST_ONCE=1 RBK_TEST_SRCDIR='$(abs_top_srcdir)';

EXTRA_DIST += client/completion.bash tests/packaging \
	debian/changelog debian/control debian/copyright debian/not-installed debian/rules \
	debian/librdmabroker-dev.examples debian/librdmabroker-dev.install \
	debian/librdmabroker0.install debian/librdmabroker0.symbols \
	debian/python3-rdmabroker.examples debian/rdmabroker.dirs debian/rdmabroker.docs \
	debian/rdmabroker.examples debian/rdmabroker.install debian/rdmabroker.postinst \
	debian/rdmabroker.prerm debian/source/format

# pip builds and installs the Python package.
EXTRA_DIST += .dockerignore Containerfile kubernetes
EXTRA_DIST += client/python tests/python

dist-hook: dist-pages
	rm -rf '$(distdir)/client/python/build' '$(distdir)'/client/python/*.egg-info
	find '$(distdir)' \( -name __pycache__ -o -name .mypy_cache \) -prune -exec rm -rf {} +

# bash-completion loads a file by the name of its command.
nodist_bashcompletion_DATA = completions/rdmabrokerctl completions/rdmabrokerd
CLEANFILES += $(nodist_bashcompletion_DATA)

completions/rdmabrokerctl completions/rdmabrokerd: client/completion.bash
	$(AM_V_GEN)$(MKDIR_P) completions && cat $(srcdir)/client/completion.bash >$@

# Of the folders that were made, only these are ours alone.
uninstall-hook: uninstall-man-links
	rmdir '$(installed_config).d' '$(DESTDIR)$(slurmexamplesdir)' 2>/dev/null || true
	rmdir '$(DESTDIR)$(pkgdatadir)' '$(DESTDIR)$(examplesdir)' '$(DESTDIR)$(docdir)' \
		'$(DESTDIR)$(pkglibdir)' 2>/dev/null || true
