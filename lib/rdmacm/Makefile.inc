pkglib_LTLIBRARIES += lib/rdmacm/librdmacm.la
lib_rdmacm_librdmacm_la_SOURCES = \
	lib/rdmacm/address.c \
	lib/rdmacm/channel.c \
	lib/rdmacm/connect.c \
	lib/rdmacm/endpoint.c \
	lib/rdmacm/events.c \
	lib/rdmacm/host.c \
	lib/rdmacm/id.c lib/rdmacm/id.h \
	lib/rdmacm/qp.c \
	lib/rdmacm/timewait.c \
	lib/rdmacm/unsupported.c
lib_rdmacm_librdmacm_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
lib_rdmacm_librdmacm_la_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter
lib_rdmacm_librdmacm_la_LDFLAGS = $(REPLACEMENT_LDFLAGS) -Wl,lib/verbs/.libs/libibverbs.so \
	-Wl,--version-script=$(srcdir)/lib/rdmacm/librdmacm.sym
EXTRA_lib_rdmacm_librdmacm_la_DEPENDENCIES = lib/verbs/libibverbs.la lib/rdmacm/librdmacm.sym

EXTRA_DIST += lib/rdmacm/.clang-tidy lib/rdmacm/librdmacm.sym
