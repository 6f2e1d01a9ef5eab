EXTRA_DIST += tests/integration/restart/state-record-1.hex
EXTRA_DIST += tests/integration/server/client.py

tests_integration_tests_SOURCES += tests/integration/client/kv-example.c
tests_integration_tests_SOURCES += tests/integration/client/tool-admin.c
tests_integration_tests_SOURCES += tests/integration/client/tool-doctor.c
tests_integration_tests_SOURCES += tests/integration/client/tool-explain.c
tests_integration_tests_SOURCES += tests/integration/client/tool-files.c
tests_integration_tests_SOURCES += tests/integration/client/tool-helpers.h
tests_integration_tests_SOURCES += tests/integration/client/tool-listing.c
tests_integration_tests_SOURCES += tests/integration/client/tool-metrics.c
tests_integration_tests_SOURCES += tests/integration/client/tool-monitor.c
tests_integration_tests_SOURCES += tests/integration/client/tool-peers.c
tests_integration_tests_SOURCES += tests/integration/client/tool-region.c
tests_integration_tests_SOURCES += tests/integration/client/tool-serve.c
tests_integration_tests_SOURCES += tests/integration/client/tool-share.c
tests_integration_tests_SOURCES += tests/integration/client/tool-top.c
tests_integration_tests_SOURCES += tests/integration/client/tool-transfer.c
tests_integration_tests_SOURCES += tests/integration/client/tool-usage.c
tests_integration_tests_SOURCES += tests/integration/client/tool-view.c
tests_integration_tests_SOURCES += tests/integration/client/tool-window.c

tests_integration_tests_SOURCES += tests/integration/cm/connect.c
tests_integration_tests_SOURCES += tests/integration/cm/endpoint.c
tests_integration_tests_SOURCES += tests/integration/cm/fabric.c
tests_integration_tests_SOURCES += tests/integration/cm/host-names.c
tests_integration_tests_SOURCES += tests/integration/cm/ids.c
tests_integration_tests_SOURCES += tests/integration/cm/listeners.c
tests_integration_tests_SOURCES += tests/integration/cm/mtu.c
tests_integration_tests_SOURCES += tests/integration/cm/namespaces.c
tests_integration_tests_SOURCES += tests/integration/cm/peer-helpers.h
tests_integration_tests_SOURCES += tests/integration/cm/peers.c
tests_integration_tests_SOURCES += tests/integration/cm/pingpong.c
tests_integration_tests_SOURCES += tests/integration/cm/routes.c

tests_integration_tests_SOURCES += tests/integration/config/peer-policy.c
tests_integration_tests_SOURCES += tests/integration/config/policy-domain.c
tests_integration_tests_SOURCES += tests/integration/config/policy-helpers.h
tests_integration_tests_SOURCES += tests/integration/config/policy-reload.c
tests_integration_tests_SOURCES += tests/integration/config/policy.c

tests_integration_tests_SOURCES += tests/integration/device/device-changes.c
tests_integration_tests_SOURCES += tests/integration/device/direct-helpers.h
tests_integration_tests_SOURCES += tests/integration/device/direct-meddling.c
tests_integration_tests_SOURCES += tests/integration/device/direct-srq-ah.c
tests_integration_tests_SOURCES += tests/integration/device/direct.c
tests_integration_tests_SOURCES += tests/integration/device/gids.c
tests_integration_tests_SOURCES += tests/integration/device/local.c
tests_integration_tests_SOURCES += tests/integration/device/mlx5-bytes.c
tests_integration_tests_SOURCES += tests/integration/device/mlx5-helpers.h
tests_integration_tests_SOURCES += tests/integration/device/mlx5-quirks.c
tests_integration_tests_SOURCES += tests/integration/device/mlx5-srq-bytes.c
tests_integration_tests_SOURCES += tests/integration/device/mlx5-twin.c
tests_integration_tests_SOURCES += tests/integration/device/mlx5-twin.h
tests_integration_tests_SOURCES += tests/integration/device/mlx5.c
tests_integration_tests_SOURCES += tests/integration/device/network-helpers.h
tests_integration_tests_SOURCES += tests/integration/device/renames.c
tests_integration_tests_SOURCES += tests/integration/device/self-test.c

tests_integration_tests_SOURCES += tests/integration/extended/async-events.c
tests_integration_tests_SOURCES += tests/integration/extended/channels.c
tests_integration_tests_SOURCES += tests/integration/extended/cq-resize.c
tests_integration_tests_SOURCES += tests/integration/extended/device-attributes.c
tests_integration_tests_SOURCES += tests/integration/extended/extended-helpers.h
tests_integration_tests_SOURCES += tests/integration/extended/work-requests.c
tests_integration_tests_SOURCES += tests/integration/extras/pool-helpers.h
tests_integration_tests_SOURCES += tests/integration/extras/pool-threads.c
tests_integration_tests_SOURCES += tests/integration/extras/pool.c
tests_integration_tests_SOURCES += tests/integration/extras/queries.c
tests_integration_tests_SOURCES += tests/integration/extras/wc-explain.c

tests_integration_tests_SOURCES += tests/integration/memory/holes.c
tests_integration_tests_SOURCES += tests/integration/memory/mapped.c
tests_integration_tests_SOURCES += tests/integration/memory/own-helpers.h
tests_integration_tests_SOURCES += tests/integration/memory/own-memory.c
tests_integration_tests_SOURCES += tests/integration/memory/own-misuse.c
tests_integration_tests_SOURCES += tests/integration/memory/own-shortcut.c
tests_integration_tests_SOURCES += tests/integration/memory/placement.c
tests_integration_tests_SOURCES += tests/integration/memory/reserve.c
tests_integration_tests_SOURCES += tests/integration/memory/stale-keys.c

tests_integration_tests_SOURCES += tests/integration/queue/cq.c
tests_integration_tests_SOURCES += tests/integration/queue/atomic-write.c
tests_integration_tests_SOURCES += tests/integration/queue/attributes.c
tests_integration_tests_SOURCES += tests/integration/queue/srq.c
tests_integration_tests_SOURCES += tests/integration/queue/datapath.c
tests_integration_tests_SOURCES += tests/integration/queue/differential-rig.c
tests_integration_tests_SOURCES += tests/integration/queue/differential-rig.h
tests_integration_tests_SOURCES += tests/integration/queue/differential.c
tests_integration_tests_SOURCES += tests/integration/queue/fairness.c
tests_integration_tests_SOURCES += tests/integration/queue/flush.c
tests_integration_tests_SOURCES += tests/integration/queue/modify-kernel.c
tests_integration_tests_SOURCES += tests/integration/queue/modify.c
tests_integration_tests_SOURCES += tests/integration/queue/ordering.c
tests_integration_tests_SOURCES += tests/integration/queue/post.c
tests_integration_tests_SOURCES += tests/integration/queue/qp-helpers.h
tests_integration_tests_SOURCES += tests/integration/queue/qp.c
tests_integration_tests_SOURCES += tests/integration/queue/read-sinks.c
tests_integration_tests_SOURCES += tests/integration/queue/relay-scribble.c
tests_integration_tests_SOURCES += tests/integration/queue/relay.c
tests_integration_tests_SOURCES += tests/integration/queue/rights.c

tests_integration_tests_SOURCES += tests/integration/region/access.c
tests_integration_tests_SOURCES += tests/integration/region/device-window.c
tests_integration_tests_SOURCES += tests/integration/region/dmabuf.c
tests_integration_tests_SOURCES += tests/integration/region/endings.c
tests_integration_tests_SOURCES += tests/integration/region/import.c
tests_integration_tests_SOURCES += tests/integration/region/kept-helpers.h
tests_integration_tests_SOURCES += tests/integration/region/mw-helpers.h
tests_integration_tests_SOURCES += tests/integration/region/no-keys.c
tests_integration_tests_SOURCES += tests/integration/region/pd-helpers.h
tests_integration_tests_SOURCES += tests/integration/region/pd-succession.c
tests_integration_tests_SOURCES += tests/integration/region/pd.c
tests_integration_tests_SOURCES += tests/integration/region/region-names.c
tests_integration_tests_SOURCES += tests/integration/region/region.c
tests_integration_tests_SOURCES += tests/integration/region/reopen.c
tests_integration_tests_SOURCES += tests/integration/region/share-direct.c
tests_integration_tests_SOURCES += tests/integration/region/share.c
tests_integration_tests_SOURCES += tests/integration/region/slow-registration.c
tests_integration_tests_SOURCES += tests/integration/region/window.c

tests_integration_tests_SOURCES += tests/integration/restart/keeper-deadlines.c
tests_integration_tests_SOURCES += tests/integration/restart/keeper.c
tests_integration_tests_SOURCES += tests/integration/restart/kills-load.c
tests_integration_tests_SOURCES += tests/integration/restart/kills-load.h
tests_integration_tests_SOURCES += tests/integration/restart/kills.c
tests_integration_tests_SOURCES += tests/integration/restart/restart.c
tests_integration_tests_SOURCES += tests/integration/restart/state-record.c

tests_integration_tests_SOURCES += tests/integration/rings/datagram-rings.c
tests_integration_tests_SOURCES += tests/integration/rings/differential-unreliable.c
tests_integration_tests_SOURCES += tests/integration/rings/shortcut.c tests/integration/rings/shortcut-helpers.h
tests_integration_tests_SOURCES += tests/integration/rings/shortcut-endings.c
tests_integration_tests_SOURCES += tests/integration/rings/srq-rings.c

tests_integration_tests_SOURCES += tests/integration/server/accept-limit.c
tests_integration_tests_SOURCES += tests/integration/server/bystander.c
tests_integration_tests_SOURCES += tests/integration/server/bystander.h
tests_integration_tests_SOURCES += tests/integration/server/client-death.c
tests_integration_tests_SOURCES += tests/integration/server/client-fds.c
tests_integration_tests_SOURCES += tests/integration/server/client-floods.c
tests_integration_tests_SOURCES += tests/integration/server/interop.c
tests_integration_tests_SOURCES += tests/integration/server/monitor-role.c
tests_integration_tests_SOURCES += tests/integration/server/protocol.c
tests_integration_tests_SOURCES += tests/integration/server/unread-fds.c

tests_integration_tests_SOURCES += tests/integration/service/closed-streams.c
tests_integration_tests_SOURCES += tests/integration/service/daemon.c
tests_integration_tests_SOURCES += tests/integration/service/systemd-helpers.c
tests_integration_tests_SOURCES += tests/integration/service/systemd-helpers.h
tests_integration_tests_SOURCES += tests/integration/service/systemd-monitor.c
tests_integration_tests_SOURCES += tests/integration/service/systemd-jobs.c
tests_integration_tests_SOURCES += tests/integration/service/systemd-peer.c
tests_integration_tests_SOURCES += tests/integration/service/systemd-peer.h
tests_integration_tests_SOURCES += tests/integration/service/systemd-restart.c
tests_integration_tests_SOURCES += tests/integration/service/systemd.c

tests_integration_tests_SOURCES += tests/integration/session/batch.c
tests_integration_tests_SOURCES += tests/integration/session/event-loop.c
tests_integration_tests_SOURCES += tests/integration/session/fork.c
tests_integration_tests_SOURCES += tests/integration/session/send-errors.c
tests_integration_tests_SOURCES += tests/integration/session/session.c
tests_integration_tests_SOURCES += tests/integration/session/threads.c

tests_integration_tests_SOURCES += tests/integration/tenant/domain.c
tests_integration_tests_SOURCES += tests/integration/tenant/pinned.c
tests_integration_tests_SOURCES += tests/integration/tenant/pods.c
tests_integration_tests_SOURCES += tests/integration/tenant/cgroup-domains.c
tests_integration_tests_SOURCES += tests/integration/tenant/created-domains.c
tests_integration_tests_SOURCES += tests/integration/tenant/created-helpers.h
tests_integration_tests_SOURCES += tests/integration/tenant/redefinition.c
tests_integration_tests_SOURCES += tests/integration/tenant/resources.c

tests_integration_tests_SOURCES += tests/integration/unreliable/datagram-helpers.h
tests_integration_tests_SOURCES += tests/integration/unreliable/datagram.c
tests_integration_tests_SOURCES += tests/integration/unreliable/uc.c
tests_integration_tests_SOURCES += tests/integration/verbs/rdmacm.c

if HAVE_CMOCKA
check_PROGRAMS += tests/rdmacm-cases
endif
tests_rdmacm_cases_SOURCES = $(TEST_RUNNER) tests/integration/verbs/rdmacm-cases.c
tests_rdmacm_cases_CFLAGS = $(TEST_CFLAGS)
tests_rdmacm_cases_LDADD = $(VERBS_LIBS) $(CMOCKA_LIBS)

tests_integration_tests_SOURCES += tests/integration/verbs/replacement.c
tests_integration_tests_SOURCES += tests/integration/verbs/run.c
