# current:revision:age, by libtool's rules.
LIBRDMABROKER_VERSION = 0:0:0

lib_LTLIBRARIES += lib/librdmabroker.la
include_HEADERS += lib/rdmabroker.h
lib_librdmabroker_la_SOURCES = \
	lib/cm/address.c lib/cm/address.h \
	lib/cm/cm-id.c lib/cm/cm-id.h \
	lib/cm/connect.c lib/cm/connect.h \
	lib/cm/endpoint-forms.c \
	lib/cm/endpoint.c \
	lib/cm/listener.c lib/cm/listener.h \
	lib/cm/pair.c \
	lib/cm/request.c lib/cm/request.h \
	lib/cm/route.c \
	lib/core/api.c lib/core/api.h \
	lib/core/call.c lib/core/call.h \
	lib/core/deadline.h \
	lib/core/event.c lib/core/event.h \
	lib/core/lifecycle.c lib/core/lifecycle.h \
	lib/core/object.c lib/core/object.h \
	lib/core/reply.c lib/core/reply.h \
	lib/core/session-end.c \
	lib/core/session.c lib/core/session.h \
	lib/core/transport.c lib/core/transport.h \
	lib/core/wait.c lib/core/wait.h \
	lib/device/attributes.c \
	lib/device/device-query.c \
	lib/device/device.c lib/device/device.h \
	lib/device/pd.c lib/device/pd.h \
	lib/extended/batch.c lib/extended/batch.h \
	lib/extended/context.c lib/extended/context.h \
	lib/extended/cq-ex.c lib/extended/cq-ex.h \
	lib/extended/qp-ex.c \
	lib/extras/diagnosis.c lib/extras/diagnosis.h \
	lib/extras/explain.c \
	lib/extras/file.c \
	lib/extras/pool-buffer.c \
	lib/extras/pool-cache.c \
	lib/extras/pool-slab.c \
	lib/extras/pool.c lib/extras/pool.h \
	lib/extras/post.c \
	lib/queue/channel.c lib/queue/channel.h \
	lib/queue/cq-resize.c \
	lib/queue/ah.c \
	lib/queue/cq-wait.c \
	lib/queue/cq.c \
	lib/queue/datapath.c lib/queue/datapath.h \
	lib/queue/direct.c lib/queue/direct.h \
	lib/queue/failure.c lib/queue/failure.h \
	lib/queue/hang-up.c \
	lib/queue/multicast.c \
	lib/queue/posting.h \
	lib/queue/process-copy.c \
	lib/queue/process-copy.h \
	lib/queue/qp-state.c \
	lib/queue/qp.c \
	lib/queue/queues.h \
	lib/queue/relay-cq.c \
	lib/queue/relay.c lib/queue/relay.h \
	lib/queue/shortcut.c lib/queue/shortcut.h \
	lib/queue/srq.c \
	lib/queue/verbs-checks.c lib/queue/verbs-checks.h \
	lib/region/descriptor.c \
	lib/region/guard-page.c \
	lib/region/guard-page.h \
	lib/region/mapping.c lib/region/mapping.h \
	lib/region/marks.c lib/region/marks.h \
	lib/region/mw.c lib/region/mw.h \
	lib/region/own-memory.c \
	lib/region/region-async.c \
	lib/region/region-dmabuf.c \
	lib/region/region-import.c \
	lib/region/region-open.c \
	lib/region/region-query.c \
	lib/region/region-release.c \
	lib/region/region-share.c \
	lib/region/region.c lib/region/region.h \
	lib/region/window.c \
	lib/session/async.c lib/session/async.h \
	lib/session/control.c lib/session/control.h \
	lib/session/events.c \
	lib/session/fork.c lib/session/fork.h \
	lib/session/open.c \
	lib/session/program.c lib/session/program.h \
	lib/session/types.c lib/session/types.h
lib_librdmabroker_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
# As in the daemon, few callbacks need all of their arguments.
lib_librdmabroker_la_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter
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
