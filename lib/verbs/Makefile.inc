# The replacements are linked with the files of the libraries that they need. Given the .la files,
# libtool would link them again at each install. They find those wherever they are installed.
REPLACEMENT_LDFLAGS = -version-info 1:0:0 -Wl,-z,nodelete -Wl,-Bsymbolic-functions \
	-Wl,-rpath,'$$ORIGIN:$$ORIGIN/..' -Wl,lib/.libs/librdmabroker.so

pkglib_LTLIBRARIES = lib/verbs/libibverbs.la
lib_verbs_libibverbs_la_SOURCES = \
	lib/verbs/async.c lib/verbs/async.h \
	lib/verbs/context.c lib/verbs/context.h \
	lib/verbs/datagram.c \
	lib/verbs/devices.c lib/verbs/devices.h \
	lib/verbs/interpose.c \
	lib/verbs/memory.c \
	lib/verbs/names.c \
	lib/verbs/placeholders.c \
	lib/verbs/private.h \
	lib/verbs/pump.c lib/verbs/pump.h \
	lib/verbs/query.c \
	lib/verbs/queues.c \
	lib/verbs/report.c lib/verbs/report.h \
	lib/verbs/state.c lib/verbs/state.h \
	lib/verbs/unsupported.c lib/verbs/unsupported.h
lib_verbs_libibverbs_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
lib_verbs_libibverbs_la_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter
lib_verbs_libibverbs_la_LDFLAGS = $(REPLACEMENT_LDFLAGS) \
	-Wl,--version-script=lib/verbs/libibverbs.map
EXTRA_lib_verbs_libibverbs_la_DEPENDENCIES = lib/librdmabroker.la lib/verbs/libibverbs.map

EXTRA_DIST += lib/verbs/.clang-tidy lib/verbs/libibverbs.sym
CLEANFILES += lib/verbs/libibverbs.map

# rdma-core's providers ask for the private version of their own release.
lib/verbs/libibverbs.map: lib/verbs/libibverbs.sym
	$(AM_V_GEN)$(MKDIR_P) lib/verbs && { cat $(srcdir)/lib/verbs/libibverbs.sym && \
		seq -f 'IBVERBS_PRIVATE_%g {};' 20 99; } >$@
