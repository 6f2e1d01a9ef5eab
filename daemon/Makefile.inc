noinst_LTLIBRARIES += daemon/libdaemon.la
daemon_libdaemon_la_SOURCES = \
	daemon/base/barrier.h \
	daemon/base/hash.h \
	daemon/base/inherited.c daemon/base/inherited.h \
	daemon/base/list.h \
	daemon/base/log.c daemon/base/log.h \
	daemon/base/loop.c daemon/base/loop.h \
	daemon/base/random.h \
	daemon/base/registry.c daemon/base/registry.h \
	daemon/base/shared-memory.h \
	daemon/base/shortage.h \
	daemon/base/worker.c daemon/base/worker.h \
	daemon/broker/address.c daemon/broker/address.h \
	daemon/broker/admin.c daemon/broker/admin.h \
	daemon/broker/admission.c daemon/broker/admission.h \
	daemon/broker/attachment.c daemon/broker/attachment.h \
	daemon/broker/audit.c daemon/broker/audit.h \
	daemon/broker/call.c daemon/broker/call.h \
	daemon/broker/connection.c daemon/broker/connection.h \
	daemon/broker/connection-calls.c daemon/broker/connection-calls.h \
	daemon/broker/connection-state.h \
	daemon/broker/context.c daemon/broker/context.h \
	daemon/broker/cq.c daemon/broker/cq.h \
	daemon/broker/datapath.c daemon/broker/datapath.h \
	daemon/broker/definition.c daemon/broker/definition.h \
	daemon/broker/device-watch.c daemon/broker/device-watch.h \
	daemon/broker/dialer.c daemon/broker/dialer.h \
	daemon/broker/dialing.c \
	daemon/broker/domain.c daemon/broker/domain.h \
	daemon/broker/effort.h \
	daemon/broker/file.c daemon/broker/file.h daemon/broker/file-calls.c \
	daemon/broker/ending.c daemon/broker/ending.h \
	daemon/broker/fixed-mapping.c daemon/broker/fixed-mapping.h \
	daemon/broker/hello.c daemon/broker/hello.h \
	daemon/broker/hold.c daemon/broker/hold.h \
	daemon/broker/identity.c daemon/broker/identity.h \
	daemon/broker/listener.c daemon/broker/listener.h \
	daemon/broker/litter.c daemon/broker/litter.h \
	daemon/broker/manual.c daemon/broker/manual.h \
	daemon/broker/memory.c daemon/broker/memory.h \
	daemon/broker/memory-source.c daemon/broker/memory-source.h \
	daemon/broker/mw.c daemon/broker/mw.h \
	daemon/broker/named-domains.c daemon/broker/named-domains.h \
	daemon/broker/opening.c daemon/broker/opening.h \
	daemon/broker/passed-fd.c daemon/broker/passed-fd.h \
	daemon/broker/peer-rules.c daemon/broker/peer-rules.h \
	daemon/broker/pin.c daemon/broker/pin.h \
	daemon/broker/pd.c daemon/broker/pd.h \
	daemon/broker/populate.c daemon/broker/populate.h \
	daemon/broker/qp.c daemon/broker/qp.h \
	daemon/broker/qp-info.c daemon/broker/qp-info.h \
	daemon/broker/qp-state.c daemon/broker/qp-state.h \
	daemon/broker/quota.c daemon/broker/quota.h \
	daemon/broker/region.c daemon/broker/region.h \
	daemon/broker/region-calls.c daemon/broker/region-calls.h \
	daemon/broker/registration.c daemon/broker/registration.h \
	daemon/broker/request.c daemon/broker/request.h \
	daemon/broker/reserve.c daemon/broker/reserve.h \
	daemon/broker/routing.c daemon/broker/routing.h \
	daemon/broker/save.c daemon/broker/save.h \
	daemon/broker/session-pd.c daemon/broker/session-pd.h \
	daemon/broker/session.c daemon/broker/session.h \
	daemon/broker/share.c daemon/broker/share.h \
	daemon/broker/succession.c daemon/broker/succession.h \
	daemon/broker/unheld.c daemon/broker/unheld.h \
	daemon/broker/user.c daemon/broker/user.h \
	daemon/broker/window.c daemon/broker/window.h \
	daemon/config/accounts.c daemon/config/accounts.h \
	daemon/config/config.c daemon/config/config.h \
	daemon/config/file.c daemon/config/file.h \
	daemon/config/lists.c \
	daemon/config/mistakes.c daemon/config/mistakes.h \
	daemon/config/outline.c daemon/config/outline.h \
	daemon/config/policy.c daemon/config/policy.h \
	daemon/config/policy-defaults.c \
	daemon/config/section.c daemon/config/section.h \
	daemon/config/syntax.c daemon/config/syntax.h \
	daemon/config/values.c daemon/config/values.h \
	daemon/device/adapter.c daemon/device/adapter.h \
	daemon/device/adapter-query.c daemon/device/adapter-query.h \
	daemon/device/backend.h \
	daemon/device/backend-wire.c daemon/device/backend-wire.h \
	daemon/device/cm.h \
	daemon/device/device.c daemon/device/device.h \
	daemon/device/direct/commands.c daemon/device/direct/commands.h \
	daemon/device/direct/generations.c daemon/device/direct/generations.h \
	daemon/device/direct/mlx5.c \
	daemon/device/direct/rxe.c \
	daemon/device/direct/self-test.c daemon/device/direct/self-test.h \
	daemon/device/inherited-link.c \
	daemon/device/interfaces.c daemon/device/interfaces.h \
	daemon/device/ip-route.c daemon/device/ip-route.h \
	daemon/device/local/backend.c \
	daemon/device/local/cm.c \
	daemon/device/local/device.c daemon/device/local/device.h \
	daemon/device/local/execute.c \
	daemon/device/local/local.h \
	daemon/device/local/memory.c daemon/device/local/memory.h \
	daemon/device/memlock.c daemon/device/memlock.h \
	daemon/device/netaddr.c daemon/device/netaddr.h \
	daemon/device/path.c daemon/device/path.h \
	daemon/device/qp-rules.c daemon/device/qp-rules.h \
	daemon/device/rdma-cm.c daemon/device/rdma-cm.h \
	daemon/device/rdma-cm-connect.c \
	daemon/device/rdma-cm-contexts.c \
	daemon/device/rdma-cm-listen.c \
	daemon/device/rereg.c daemon/device/rereg.h \
	daemon/device/route.c daemon/device/route.h \
	daemon/device/relay/engine.c daemon/device/relay/engine.h \
	daemon/device/relay/pacing.c daemon/device/relay/pacing.h \
	daemon/device/relay/queue.c daemon/device/relay/queue.h \
	daemon/device/relay/relay.c daemon/device/relay/relay.h \
	daemon/device/relay/span.c daemon/device/relay/span.h \
	daemon/device/relay/verbs.c daemon/device/relay/verbs.h \
	daemon/device/relay/verbs-bounce.c \
	daemon/device/relay/verbs-leftovers.c \
	daemon/device/relay/verbs-memory.c \
	daemon/device/relay/verbs-serve.c \
	daemon/device/tuning.c daemon/device/tuning.h \
	daemon/inspect/diagnose.c daemon/inspect/diagnose.h \
	daemon/inspect/listing.c daemon/inspect/listing.h \
	daemon/inspect/page.c daemon/inspect/page.h \
	daemon/inspect/rows.c daemon/inspect/rows.h \
	daemon/inspect/status.c daemon/inspect/status.h \
	daemon/inspect/tables.c daemon/inspect/tables.h \
	daemon/options.c daemon/options.h \
	daemon/record/fd-store.c daemon/record/fd-store.h \
	daemon/record/inheritance.c daemon/record/inheritance.h \
	daemon/record/keeper-link.c daemon/record/keeper-link.h \
	daemon/record/record.c daemon/record/record.h \
	daemon/record/store.c daemon/record/store.h \
	daemon/restart/handles.c daemon/restart/handles.h \
	daemon/restart/restore.c daemon/restart/restore.h \
	daemon/restart/restore-files.c \
	daemon/restart/restore-memory.c \
	daemon/restart/restore-pds.c \
	daemon/restart/restore-queues.c \
	daemon/server/client.c daemon/server/client.h \
	daemon/server/dispatch.c daemon/server/dispatch.h \
	daemon/server/door.c daemon/server/door.h \
	daemon/server/inbox.c daemon/server/inbox.h \
	daemon/server/outbox.c daemon/server/outbox.h \
	daemon/server/replay.c daemon/server/replay.h \
	daemon/server/sockets.c daemon/server/sockets.h \
	daemon/server/unread.c daemon/server/unread.h \
	daemon/service/hotplug.c daemon/service/hotplug.h \
	daemon/service/notify.c daemon/service/notify.h \
	daemon/service/reload.c daemon/service/reload.h
nodist_daemon_libdaemon_la_SOURCES = daemon/record/state.pb-c.c daemon/record/state.pb-c.h
BUILT_SOURCES += $(nodist_daemon_libdaemon_la_SOURCES)
CLEANFILES += $(nodist_daemon_libdaemon_la_SOURCES)
EXTRA_DIST += daemon/record/state.proto

daemon/record/state.pb-c.c: daemon/record/state.proto
	$(AM_V_GEN)$(PROTOC_C) -I$(srcdir) --c_out=. $(srcdir)/daemon/record/state.proto
daemon/record/state.pb-c.h: daemon/record/state.pb-c.c
	@test -f $@ || { rm -f daemon/record/state.pb-c.c; $(MAKE) daemon/record/state.pb-c.c; }

daemon_cppflags = $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(EVENT_CFLAGS) $(SYSTEMD_CFLAGS) $(INIH_CFLAGS) \
	-DSYSCONFDIR='"$(sysconfdir)"'
daemon_libdaemon_la_CPPFLAGS = $(daemon_cppflags)
# Callbacks get arguments that they have no use for.
daemon_libdaemon_la_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter
daemon_libdaemon_la_LIBADD = $(VERBS_LIBS) $(EVENT_LIBS) $(SYSTEMD_LIBS) $(INIH_LIBS)

sbin_PROGRAMS += daemon/rdmabrokerd
daemon_rdmabrokerd_SOURCES = daemon/main.c
daemon_rdmabrokerd_CPPFLAGS = $(daemon_cppflags)
daemon_rdmabrokerd_CFLAGS = $(daemon_libdaemon_la_CFLAGS)
daemon_rdmabrokerd_LDADD = daemon/libdaemon.la proto/libproto.la
