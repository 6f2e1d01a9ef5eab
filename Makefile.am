ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include $(top_builddir)/config.h -I$(top_srcdir) -I$(top_builddir) \
	-I$(top_srcdir)/lib $(PROTOBUF_C_CFLAGS)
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
EXTRA_DIST = .ci .clang-format .clang-tidy LICENSE run scripts CONTRIBUTING.md docs

include proto/Makefile.inc
include lib/Makefile.inc
include daemon/Makefile.inc
include client/Makefile.inc
include systemd/Makefile.inc
include tests/Makefile.inc
