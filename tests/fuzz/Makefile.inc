# Only "make fuzzers" builds these, in a build that ./run has configured for clang and libFuzzer.
FUZZERS = tests/fuzz/config tests/fuzz/descriptors tests/fuzz/keeper tests/fuzz/metrics \
	tests/fuzz/mlx5 tests/fuzz/record tests/fuzz/replies tests/fuzz/requests tests/fuzz/rings \
	tests/fuzz/verbs
EXTRA_PROGRAMS += $(FUZZERS)
CLEANFILES += $(FUZZERS) $(FUZZ_STEPS)
EXTRA_DIST += tests/fuzz/config.dict tests/fuzz/findings tests/fuzz/seeds tests/fuzz/steps.proto \
	tests/fuzz/uncounted.txt

.PHONY: fuzzers
fuzzers: $(BUILT_SOURCES) tests/fuzz/steps.pb-c.h
	$(MAKE) $(AM_MAKEFLAGS) $(FUZZERS)

FUZZ_STEPS = tests/fuzz/steps.pb-c.c tests/fuzz/steps.pb-c.h

tests/fuzz/steps.pb-c.c: tests/fuzz/steps.proto
	$(AM_V_GEN)$(PROTOC_C) -I$(srcdir) --c_out=. $(srcdir)/tests/fuzz/steps.proto
tests/fuzz/steps.pb-c.h: tests/fuzz/steps.pb-c.c
	@test -f $@ || { rm -f tests/fuzz/steps.pb-c.c; $(MAKE) tests/fuzz/steps.pb-c.c; }
compile_flags.txt: tests/fuzz/steps.pb-c.h

# The parts that targets share, each with the functions that it stands in for.
FUZZ_BASE = tests/fuzz/support/fuzz.c tests/fuzz/support/fuzz.h
FUZZ_BASE_FLAGS = -fsanitize=fuzzer -Wl,--wrap=mmap,--wrap=munmap

FUZZ_ACCOUNTS = tests/fuzz/support/accounts.c
FUZZ_ACCOUNTS_FLAGS = -Wl,--wrap=getpwnam_r,--wrap=getpwuid_r,--wrap=getgrnam_r

FUZZ_STEPPING = $(FUZZ_BASE) tests/fuzz/support/mutate.c \
	tests/fuzz/support/files.c tests/fuzz/support/files.h \
	tests/fuzz/support/script.c tests/fuzz/support/script.h \
	tests/fuzz/support/simulation.c tests/fuzz/support/simulation.h
FUZZ_STEPPING_FLAGS = $(FUZZ_BASE_FLAGS) -Wl,--wrap=getrandom,--wrap=setitimer,--wrap=ppoll \
	-Wl,--wrap=pthread_create,--wrap=pthread_setname_np,--wrap=pthread_join \
	-Wl,--wrap=pthread_cond_wait,--wrap=sem_wait,--wrap=sched_yield,--wrap=usleep

FUZZ_BROKER = $(FUZZ_STEPPING) $(FUZZ_ACCOUNTS) \
	tests/fuzz/support/broker.c tests/fuzz/support/broker.h \
	tests/fuzz/support/cgroups.c tests/fuzz/support/cgroups.h \
	tests/fuzz/support/direct-device.c tests/fuzz/support/direct-device.h
FUZZ_BROKER_FLAGS = $(FUZZ_STEPPING_FLAGS) $(FUZZ_ACCOUNTS_FLAGS) \
	-Wl,--wrap=keeper_link_send,--wrap=keeper_link_capacity \
	-Wl,--wrap=cgroup_find,--wrap=cgroup_exists,--wrap=cgroup_contains \
	-Wl,--wrap=cgroup_of_process,--wrap=cgroup_watch_start,--wrap=cgroup_watch_stop
FUZZ_CLIENTS = $(FUZZ_BROKER) tests/fuzz/support/clients.c tests/fuzz/support/clients.h

# Joins a target and the libraries into one object that shows only the target's entries, since the
# daemon has some of the same names. The two files left out concern only a shared library.
FUZZ_PROGRAM = tests/fuzz/support/program.c tests/fuzz/support/program.h
FUZZ_PROGRAM_WRAPS = wire_connect wire_receive_partial poll recv getaddrinfo getifaddrs \
	freeifaddrs pthread_create pthread_join pthread_detach pthread_cond_wait
FUZZ_JOIN = join() { \
	$(LD) -r --force-group-allocation -o $@ $$(printf -- '--wrap=%s ' $(FUZZ_PROGRAM_WRAPS) $$1) \
		$$(printf '%s\n' $$2 | sed -e '/-interpose[.]/d' -e '/-placeholders[.]/d' \
			-e 's,\([^/]*\)[.]lo$$,.libs/\1.o,') && \
	objcopy -G LLVMFuzzerTestOneInput -G script_language -G note_reply $@; }; join

FUZZ_DAEMON = daemon/libdaemon.la proto/libproto.la
# The library's objects, since --wrap does not reach into a shared library.
FUZZ_LIBRARY = $(lib_librdmabroker_la_OBJECTS) proto/libproto.la

tests_fuzz_config_SOURCES = tests/fuzz/config.c $(FUZZ_BASE) $(FUZZ_ACCOUNTS)
tests_fuzz_config_LDADD = $(FUZZ_DAEMON)
tests_fuzz_config_LDFLAGS = $(FUZZ_BASE_FLAGS) $(FUZZ_ACCOUNTS_FLAGS)

tests_fuzz_descriptors_SOURCES = tests/fuzz/descriptors.c $(FUZZ_BASE)
tests_fuzz_descriptors_LDADD = $(FUZZ_LIBRARY)
tests_fuzz_descriptors_LDFLAGS = $(FUZZ_BASE_FLAGS)

tests_fuzz_record_SOURCES = tests/fuzz/record.c $(FUZZ_CLIENTS)
nodist_tests_fuzz_record_SOURCES = $(FUZZ_STEPS)
tests_fuzz_record_LDADD = $(FUZZ_DAEMON)
tests_fuzz_record_LDFLAGS = $(FUZZ_BROKER_FLAGS)

tests_fuzz_requests_SOURCES = tests/fuzz/requests.c $(FUZZ_CLIENTS)
nodist_tests_fuzz_requests_SOURCES = $(FUZZ_STEPS)
tests_fuzz_requests_LDADD = $(FUZZ_DAEMON)
tests_fuzz_requests_LDFLAGS = $(FUZZ_BROKER_FLAGS)

tests_fuzz_replies_SOURCES = tests/fuzz/replies.c $(FUZZ_STEPPING) \
	tests/fuzz/support/connection-calls.c tests/fuzz/support/replies.h \
	tests/fuzz/support/mock-daemon.c tests/fuzz/support/mock-daemon.h
nodist_tests_fuzz_replies_SOURCES = $(FUZZ_STEPS) $(nodist_daemon_libdaemon_la_SOURCES)
tests_fuzz_replies_LDADD = $(FUZZ_LIBRARY)
tests_fuzz_replies_LDFLAGS = $(FUZZ_STEPPING_FLAGS) \
	-Wl,--wrap=wire_connect,--wrap=recvmsg,--wrap=poll,--wrap=process_get

tests_fuzz_rings_SOURCES = tests/fuzz/rings.c $(FUZZ_STEPPING) \
	tests/fuzz/support/keys.c tests/fuzz/support/keys.h \
	tests/fuzz/support/provider.c tests/fuzz/support/provider.h
nodist_tests_fuzz_rings_SOURCES = $(FUZZ_STEPS)
tests_fuzz_rings_LDADD = $(FUZZ_DAEMON)
tests_fuzz_rings_LDFLAGS = $(FUZZ_STEPPING_FLAGS)

tests_fuzz_keeper_SOURCES = tests/fuzz/keeper.c $(FUZZ_STEPPING) \
	keeper/deadlines.c keeper/items.c keeper/serve.c
nodist_tests_fuzz_keeper_SOURCES = $(FUZZ_STEPS) $(nodist_daemon_libdaemon_la_SOURCES)
tests_fuzz_keeper_LDADD = proto/libproto.la
tests_fuzz_keeper_LDFLAGS = $(FUZZ_STEPPING_FLAGS) -Wl,--wrap=accept,--wrap=pipe \
	-Wl,--wrap=keeper_connect,--wrap=uverbs_dereg_mr_if_same

tests_fuzz_mlx5_SOURCES = tests/fuzz/mlx5.c $(FUZZ_STEPPING)
nodist_tests_fuzz_mlx5_SOURCES = $(FUZZ_STEPS) $(nodist_daemon_libdaemon_la_SOURCES)
tests_fuzz_mlx5_LDADD = proto/libproto.la
tests_fuzz_mlx5_LDFLAGS = $(FUZZ_STEPPING_FLAGS)

# These archives are never made. They only name the objects to be joined.
EXTRA_LIBRARIES = tests/fuzz/libmetrics.a tests/fuzz/libverbs.a

tests_fuzz_libmetrics_a_SOURCES = tests/fuzz/metrics.c $(FUZZ_PROGRAM) \
	client/cli/progress.c client/cli/report.c client/commands/metrics/collect.c \
	client/commands/metrics/device-counters.c client/commands/metrics/exposition.c \
	client/commands/metrics/http.c client/commands/metrics/metrics.c client/output/column.c \
	client/output/json-output.c client/query/listing.c client/query/listings.c \
	client/query/lookup.c client/query/session.c
tests_fuzz_libmetrics_a_CFLAGS = $(client_rdmabrokerctl_CFLAGS)
FUZZ_METRICS = $(tests_fuzz_libmetrics_a_OBJECTS) $(lib_librdmabroker_la_OBJECTS)
tests/fuzz/metrics-joined.o: $(FUZZ_METRICS)
	$(AM_V_GEN)$(FUZZ_JOIN) 'access signal evhttp_accept_socket evbuffer_new event_base_dispatch' \
		'$(FUZZ_METRICS)'
tests_fuzz_metrics_SOURCES = $(FUZZ_CLIENTS)
nodist_tests_fuzz_metrics_SOURCES = $(FUZZ_STEPS)
tests_fuzz_metrics_DEPENDENCIES = tests/fuzz/metrics-joined.o $(FUZZ_DAEMON)
tests_fuzz_metrics_LDADD = $(tests_fuzz_metrics_DEPENDENCIES) $(HTTP_LIBS) $(JSON_LIBS)
tests_fuzz_metrics_LDFLAGS = $(FUZZ_BROKER_FLAGS)

tests_fuzz_libverbs_a_SOURCES = tests/fuzz/verbs.c $(FUZZ_PROGRAM) \
	tests/fuzz/support/cm-calls.c tests/fuzz/support/object-calls.c \
	tests/fuzz/support/post-calls.c tests/fuzz/support/verbs-objects.h
FUZZ_VERBS = $(tests_fuzz_libverbs_a_OBJECTS) $(lib_librdmabroker_la_OBJECTS) \
	$(lib_verbs_libibverbs_la_OBJECTS) $(lib_rdmacm_librdmacm_la_OBJECTS)
tests/fuzz/verbs-joined.o: $(FUZZ_VERBS)
	$(AM_V_GEN)$(FUZZ_JOIN) '' '$(FUZZ_VERBS)'
tests_fuzz_verbs_SOURCES = $(FUZZ_BROKER)
nodist_tests_fuzz_verbs_SOURCES = $(FUZZ_STEPS)
tests_fuzz_verbs_LDADD = tests/fuzz/verbs-joined.o $(FUZZ_DAEMON)
tests_fuzz_verbs_LDFLAGS = $(FUZZ_BROKER_FLAGS)
