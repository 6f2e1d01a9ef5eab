# current:revision:age, by libtool's rules.
LIBRDMABROKER_VERSION = 0:0:0

lib_LTLIBRARIES += lib/librdmabroker.la
include_HEADERS += lib/rdmabroker.h
lib_librdmabroker_la_SOURCES = \
	lib/address.c lib/address.h \
	lib/api.c lib/api.h \
	lib/connect.c lib/connect.h \
	lib/cq-wait.c \
	lib/cq.c \
	lib/datapath/datapath.c lib/datapath/datapath.h \
	lib/datapath/direct.c lib/datapath/direct.h \
	lib/datapath/posting.h \
	lib/datapath/relay-cq.c lib/datapath/relay.c lib/datapath/relay.h \
	lib/datapath/verbs-checks.c lib/datapath/verbs-checks.h \
	lib/deadline.h \
	lib/descriptor.c \
	lib/destroy.c lib/destroy.h \
	lib/device-tables.c \
	lib/device.c lib/device.h \
	lib/diagnosis.c lib/diagnosis.h \
	lib/endpoint-forms.c \
	lib/endpoint.c \
	lib/event.c lib/event.h \
	lib/explain.c \
	lib/failure.c lib/failure.h \
	lib/file.c \
	lib/fork.c lib/fork.h \
	lib/listener.c lib/listener.h \
	lib/mapping.c lib/mapping.h \
	lib/mw.c lib/mw.h \
	lib/object.c lib/object.h \
	lib/pair.c lib/pair.h \
	lib/pd.c lib/pd.h \
	lib/program.c lib/program.h \
	lib/pool-buffer.c lib/pool-cache.c lib/pool-slab.c lib/pool.c lib/pool.h \
	lib/post.c \
	lib/qp-state.c \
	lib/qp.c \
	lib/queues.h \
	lib/region-batch.c \
	lib/region-calls.c \
	lib/region-import.c \
	lib/region-progress.c \
	lib/region-query.c \
	lib/region-share.c \
	lib/region.c lib/region.h \
	lib/reply.c lib/reply.h \
	lib/request.c lib/request.h \
	lib/restart.c lib/restart.h \
	lib/route.c \
	lib/session-end.c lib/session-end.h \
	lib/session.c lib/session.h \
	lib/transport.c lib/transport.h \
	lib/window.c lib/window.h
lib_librdmabroker_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
lib_librdmabroker_la_LIBADD = proto/libproto.la
# It stays loaded, since a thread that has used a pool calls into it when it exits.
lib_librdmabroker_la_LDFLAGS = -version-info $(LIBRDMABROKER_VERSION) -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/lib/librdmabroker.sym
EXTRA_lib_librdmabroker_la_DEPENDENCIES = lib/librdmabroker.sym

pkgconfig_DATA = lib/rdmabroker.pc
EXTRA_DIST += lib/librdmabroker.sym lib/rdmabroker.pc.in
CLEANFILES += lib/rdmabroker.pc

lib/rdmabroker.pc: lib/rdmabroker.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) lib && sed -e 's|@prefix[@]|$(prefix)|' -e 's|@libdir[@]|$(libdir)|' \
		-e 's|@includedir[@]|$(includedir)|' -e 's|@VERSION[@]|$(VERSION)|' \
		$(srcdir)/lib/rdmabroker.pc.in >$@

noinst_PROGRAMS += client/examples/first
client_examples_first_SOURCES = client/examples/first.c
client_examples_first_LDADD = lib/librdmabroker.la

noinst_PROGRAMS += client/examples/keeper
client_examples_keeper_SOURCES = client/examples/keeper.c
client_examples_keeper_LDADD = lib/librdmabroker.la
