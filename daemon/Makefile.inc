noinst_LTLIBRARIES += daemon/libdaemon.la
daemon_libdaemon_la_SOURCES = \
	daemon/base/array.h \
	daemon/base/bytes.h \
	daemon/base/counter.h \
	daemon/base/hash.h \
	daemon/base/index.h \
	daemon/base/inherited.c daemon/base/inherited.h \
	daemon/base/interrupt.c daemon/base/interrupt.h \
	daemon/base/list.h \
	daemon/base/log.c daemon/base/log.h \
	daemon/base/loop.c daemon/base/loop.h \
	daemon/base/progress.h \
	daemon/base/random.h \
	daemon/base/registry.c daemon/base/registry.h \
	daemon/base/shared-memory.h \
	daemon/base/shortage.h \
	daemon/base/tally.c daemon/base/tally.h \
	daemon/base/worker.c daemon/base/worker.h \
	daemon/cgroup/cgroup.c daemon/cgroup/cgroup.h \
	daemon/cgroup/names.c daemon/cgroup/names.h \
	daemon/cgroup/watch.c daemon/cgroup/watch.h \
	daemon/config/accounts.c daemon/config/accounts.h \
	daemon/config/config.c daemon/config/config.h \
	daemon/config/drop-ins.c \
	daemon/config/errors.c daemon/config/errors.h \
	daemon/config/file.c \
	daemon/config/keys.c \
	daemon/config/lists.c \
	daemon/config/options.c daemon/config/options.h \
	daemon/config/policy.c daemon/config/policy.h \
	daemon/config/policy-defaults.c \
	daemon/config/sections.c daemon/config/sections.h \
	daemon/config/settings.c daemon/config/settings.h \
	daemon/config/syntax.c daemon/config/syntax.h \
	daemon/config/values.c daemon/config/values.h \
	daemon/device/adapter.c daemon/device/adapter.h \
	daemon/device/adapter-query.c daemon/device/adapter-query.h \
	daemon/device/backend.h \
	daemon/device/backend-wire.c daemon/device/backend-wire.h \
	daemon/device/cm/cm.h \
	daemon/device/cm/rdma-cm.c daemon/device/cm/rdma-cm.h \
	daemon/device/cm/rdma-cm-connect.c \
	daemon/device/cm/rdma-cm-devices.c \
	daemon/device/cm/rdma-cm-listen.c \
	daemon/device/conn-options.c daemon/device/conn-options.h \
	daemon/device/device.c daemon/device/device.h \
	daemon/device/direct/commands.c daemon/device/direct/commands.h \
	daemon/device/direct/generations.c daemon/device/direct/generations.h \
	daemon/device/direct/invoke.h \
	daemon/device/direct/mlx5-address.c daemon/device/direct/mlx5-address.h \
	daemon/device/direct/mlx5.c \
	daemon/device/direct/qp-commands.c \
	daemon/device/direct/rxe.c \
	daemon/device/direct/self-test.c daemon/device/direct/self-test.h \
	daemon/device/handles.c daemon/device/handles.h \
	daemon/device/interfaces.c daemon/device/interfaces.h \
	daemon/device/ip-route.c daemon/device/ip-route.h \
	daemon/device/local/addresses.c daemon/device/local/addresses.h \
	daemon/device/local/backend.c \
	daemon/device/local/address-space.c daemon/device/local/address-space.h \
	daemon/device/local/copier.c daemon/device/local/copier.h \
	daemon/device/local/copier-state.h daemon/device/local/copy-party.c \
	daemon/device/local/cm.c \
	daemon/device/local/datagram.c daemon/device/local/datagram.h \
	daemon/device/local/device.c daemon/device/local/device.h \
	daemon/device/local/execute.c \
	daemon/device/local/local.h \
	daemon/device/local/memory.c daemon/device/local/memory.h \
	daemon/device/local/receive.c daemon/device/local/receive.h \
	daemon/device/local/shortcut.c daemon/device/local/shortcut.h \
	daemon/device/local/turn.c daemon/device/local/turn.h \
	daemon/device/memlock.c daemon/device/memlock.h \
	daemon/device/netaddr.c daemon/device/netaddr.h \
	daemon/device/open.c \
	daemon/device/path.c daemon/device/path.h \
	daemon/device/qp-rules.c daemon/device/qp-rules.h \
	daemon/device/relay/channel.c daemon/device/relay/channel.h \
	daemon/device/relay/cq.c \
	daemon/device/relay/engine.c daemon/device/relay/engine.h \
	daemon/device/relay/pacing.c daemon/device/relay/pacing.h \
	daemon/device/relay/queue.c daemon/device/relay/queue.h \
	daemon/device/relay/relay.c daemon/device/relay/relay.h \
	daemon/device/relay/span.c daemon/device/relay/span.h \
	daemon/device/relay/tasks.c \
	daemon/device/relay/verbs.c daemon/device/relay/verbs.h \
	daemon/device/relay/verbs-bounce.c \
	daemon/device/relay/verbs-destroy.c \
	daemon/device/relay/verbs-memory.c \
	daemon/device/relay/verbs-serve.c \
	daemon/device/relay/verbs-srq.c \
	daemon/device/rereg.c daemon/device/rereg.h \
	daemon/device/route.c daemon/device/route.h \
	daemon/memory/address.c daemon/memory/address.h \
	daemon/memory/deferred-unmap.c daemon/memory/deferred-unmap.h \
	daemon/memory/dmabuf.c daemon/memory/dmabuf.h \
	daemon/memory/fixed-mapping.c daemon/memory/fixed-mapping.h \
	daemon/memory/memory.c daemon/memory/memory.h \
	daemon/memory/memory-source.c daemon/memory/memory-source.h \
	daemon/memory/populate.c daemon/memory/populate.h \
	daemon/memory/reserve.c daemon/memory/reserve.h \
	daemon/queue/channel.c daemon/queue/channel.h \
	daemon/queue/ah.c daemon/queue/ah.h \
	daemon/queue/conn-request.c daemon/queue/conn-request.h \
	daemon/queue/connection.c daemon/queue/connection.h \
	daemon/queue/connection-events.c daemon/queue/connection-events.h \
	daemon/queue/connection-state.c daemon/queue/connection-state.h \
	daemon/queue/cq.c daemon/queue/cq.h \
	daemon/queue/gid-rules.c daemon/queue/gid-rules.h \
	daemon/queue/listener.c daemon/queue/listener.h \
	daemon/queue/membership.c daemon/queue/membership.h \
	daemon/queue/peer-rules.c daemon/queue/peer-rules.h \
	daemon/queue/qp.c daemon/queue/qp.h \
	daemon/queue/qp-info.c daemon/queue/qp-info.h \
	daemon/queue/qp-state.c daemon/queue/qp-state.h \
	daemon/queue/routing.c daemon/queue/routing.h \
	daemon/queue/sent-request.c daemon/queue/sent-request.h \
	daemon/queue/session-cm.c daemon/queue/session-cm.h \
	daemon/queue/srq.c daemon/queue/srq.h \
	daemon/record/fd-store.c daemon/record/fd-store.h \
	daemon/record/inheritance.c daemon/record/inheritance.h \
	daemon/record/keeper-link.c daemon/record/keeper-link.h \
	daemon/record/parts.c daemon/record/parts.h \
	daemon/record/record.c daemon/record/record.h \
	daemon/record/store.c daemon/record/store.h \
	daemon/region/domain-end.c daemon/region/domain-end.h \
	daemon/region/file.c daemon/region/file.h \
	daemon/region/hold.c daemon/region/hold.h \
	daemon/region/hole-detector.c daemon/region/hole-detector.h \
	daemon/region/lent-process.c daemon/region/lent-process.h \
	daemon/region/mw.c daemon/region/mw.h \
	daemon/region/own-mr.c daemon/region/own-mr.h \
	daemon/region/pd.c daemon/region/pd.h \
	daemon/region/pin.c daemon/region/pin.h \
	daemon/region/region.c daemon/region/region.h \
	daemon/region/region-end.c daemon/region/region-end.h \
	daemon/region/registration.c daemon/region/registration.h \
	daemon/region/session-pd.c daemon/region/session-pd.h \
	daemon/region/share.c daemon/region/share.h \
	daemon/region/spent-keys.c daemon/region/spent-keys.h \
	daemon/region/takeover.c daemon/region/takeover.h \
	daemon/region/unheld.c daemon/region/unheld.h \
	daemon/region/window.c daemon/region/window.h \
	daemon/requests/admin.c daemon/requests/admin.h \
	daemon/requests/cm/cm-address.c \
	daemon/requests/cm/cm-command.c daemon/requests/cm/cm-command.h \
	daemon/requests/cm/cm-handshake.c \
	daemon/requests/cm/cm-id.c \
	daemon/requests/cm/connection.c \
	daemon/requests/cm/listener.c \
	daemon/requests/cm/route.c \
	daemon/requests/device.c \
	daemon/requests/domain.c \
	daemon/requests/handlers.h \
	daemon/requests/inspect/attributes.c \
	daemon/requests/inspect/counters.c daemon/requests/inspect/counters.h \
	daemon/requests/inspect/diagnose.c \
	daemon/requests/inspect/listing.c \
	daemon/requests/inspect/page.c daemon/requests/inspect/page.h \
	daemon/requests/inspect/rows.h \
	daemon/requests/inspect/rows-memory.c \
	daemon/requests/inspect/rows-queues.c \
	daemon/requests/inspect/rows-tenants.c \
	daemon/requests/inspect/status.c daemon/requests/inspect/status.h \
	daemon/requests/pod.c daemon/requests/pod.h \
	daemon/requests/queue/ah.c \
	daemon/requests/queue/channel.c \
	daemon/requests/queue/cq.c \
	daemon/requests/queue/cq-resize.c \
	daemon/requests/queue/grant.c \
	daemon/requests/queue/multicast.c \
	daemon/requests/queue/qp.c \
	daemon/requests/queue/qp-connect.c \
	daemon/requests/queue/qp-modify.c \
	daemon/requests/queue/srq.c \
	daemon/requests/region/file.c \
	daemon/requests/region/hold.c \
	daemon/requests/region/own-memory.c \
	daemon/requests/region/pd.c \
	daemon/requests/region/region.c daemon/requests/region/region.h \
	daemon/requests/region/region-open.c \
	daemon/requests/region/share.c \
	daemon/requests/region/window.c \
	daemon/requests/session.c \
	daemon/restart/restore.c daemon/restart/restore.h \
	daemon/server/client.c daemon/server/client.h \
	daemon/server/dispatch.c daemon/server/dispatch.h \
	daemon/server/fds-in-flight.c daemon/server/fds-in-flight.h \
	daemon/server/inbox.c daemon/server/inbox.h \
	daemon/server/listening-socket.c daemon/server/listening-socket.h \
	daemon/server/object-types.c daemon/server/object-types.h \
	daemon/server/outbox.c daemon/server/outbox.h \
	daemon/server/peer-process.c daemon/server/peer-process.h \
	daemon/server/sockets.c daemon/server/sockets.h \
	daemon/service/device-watch.c daemon/service/device-watch.h \
	daemon/service/hotplug.c daemon/service/hotplug.h \
	daemon/service/notify.c daemon/service/notify.h \
	daemon/service/reload.c daemon/service/reload.h \
	daemon/tenant/admission.c daemon/tenant/admission.h \
	daemon/tenant/audit.c daemon/tenant/audit.h \
	daemon/tenant/call.c daemon/tenant/call.h \
	daemon/tenant/context.c daemon/tenant/context.h \
	daemon/tenant/created-domain.c daemon/tenant/created-domain.h \
	daemon/tenant/datapath.c daemon/tenant/datapath.h \
	daemon/tenant/definition.c daemon/tenant/definition.h \
	daemon/tenant/domain-wait.c daemon/tenant/domain-wait.h \
	daemon/tenant/domain.c daemon/tenant/domain.h \
	daemon/tenant/identity.c daemon/tenant/identity.h \
	daemon/tenant/named-domains.c daemon/tenant/named-domains.h \
	daemon/tenant/object.c daemon/tenant/object.h \
	daemon/tenant/passed-fd.c daemon/tenant/passed-fd.h \
	daemon/tenant/quota.c daemon/tenant/quota.h \
	daemon/tenant/session.c daemon/tenant/session.h \
	daemon/tenant/session-device.c daemon/tenant/session-device.h \
	daemon/tenant/session-end.c daemon/tenant/session-end.h \
	daemon/tenant/session-record.c
nodist_daemon_libdaemon_la_SOURCES = daemon/record/state.pb-c.c daemon/record/state.pb-c.h
BUILT_SOURCES += $(nodist_daemon_libdaemon_la_SOURCES)
CLEANFILES += $(nodist_daemon_libdaemon_la_SOURCES)
EXTRA_DIST += daemon/record/state.proto

daemon/record/state.pb-c.c: daemon/record/state.proto
	$(AM_V_GEN)$(PROTOC_C) -I$(srcdir) --c_out=. $(srcdir)/daemon/record/state.proto
daemon/record/state.pb-c.h: daemon/record/state.pb-c.c
	@test -f $@ || { rm -f daemon/record/state.pb-c.c; $(MAKE) daemon/record/state.pb-c.c; }

daemon_cppflags = $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(EVENT_CFLAGS) $(SYSTEMD_CFLAGS) \
	-DSYSCONFDIR='"$(sysconfdir)"'
daemon_libdaemon_la_CPPFLAGS = $(daemon_cppflags)
# Callbacks get arguments that they have no use for.
daemon_libdaemon_la_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter
daemon_libdaemon_la_LIBADD = $(VERBS_LIBS) $(EVENT_LIBS) $(SYSTEMD_LIBS)

sbin_PROGRAMS += daemon/rdmabrokerd
daemon_rdmabrokerd_SOURCES = daemon/main.c
daemon_rdmabrokerd_CPPFLAGS = $(daemon_cppflags)
daemon_rdmabrokerd_CFLAGS = $(daemon_libdaemon_la_CFLAGS)
daemon_rdmabrokerd_LDADD = daemon/libdaemon.la proto/libproto.la
