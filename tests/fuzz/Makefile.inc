# Only "make fuzzers" builds these, in a build that ./run has configured for clang and libFuzzer.
FUZZERS = tests/fuzz/config tests/fuzz/descriptors tests/fuzz/record \
	tests/fuzz/replies tests/fuzz/requests tests/fuzz/rings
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
FUZZ_BASE = tests/fuzz/fuzz.c tests/fuzz/fuzz.h
FUZZ_BASE_FLAGS = -fsanitize=fuzzer -Wl,--wrap=mmap,--wrap=munmap

FUZZ_ACCOUNTS = tests/fuzz/accounts.c
FUZZ_ACCOUNTS_FLAGS = -Wl,--wrap=getpwnam_r,--wrap=getpwuid_r,--wrap=getgrnam_r

FUZZ_STEPPING = $(FUZZ_BASE) tests/fuzz/files.c tests/fuzz/files.h tests/fuzz/mutate.c \
	tests/fuzz/script.c tests/fuzz/script.h tests/fuzz/simulation.c tests/fuzz/simulation.h
FUZZ_STEPPING_FLAGS = $(FUZZ_BASE_FLAGS) -Wl,--wrap=getrandom,--wrap=setitimer,--wrap=ppoll \
	-Wl,--wrap=pthread_create,--wrap=pthread_setname_np,--wrap=pthread_join \
	-Wl,--wrap=pthread_cond_wait,--wrap=sched_yield

FUZZ_BROKER = $(FUZZ_STEPPING) $(FUZZ_ACCOUNTS) tests/fuzz/broker.c tests/fuzz/broker.h \
	tests/fuzz/clients.c tests/fuzz/clients.h tests/fuzz/direct-device.c tests/fuzz/direct-device.h
FUZZ_BROKER_FLAGS = $(FUZZ_STEPPING_FLAGS) $(FUZZ_ACCOUNTS_FLAGS) \
	-Wl,--wrap=keeper_link_send,--wrap=keeper_link_capacity

FUZZ_DAEMON = daemon/libdaemon.la proto/libproto.la
# The library's objects, since --wrap does not reach into a shared library.
FUZZ_LIBRARY = $(lib_librdmabroker_la_OBJECTS) proto/libproto.la

tests_fuzz_config_SOURCES = tests/fuzz/config.c $(FUZZ_BASE) $(FUZZ_ACCOUNTS)
tests_fuzz_config_LDADD = $(FUZZ_DAEMON)
tests_fuzz_config_LDFLAGS = $(FUZZ_BASE_FLAGS) $(FUZZ_ACCOUNTS_FLAGS)

tests_fuzz_descriptors_SOURCES = tests/fuzz/descriptors.c $(FUZZ_BASE)
tests_fuzz_descriptors_LDADD = $(FUZZ_LIBRARY)
tests_fuzz_descriptors_LDFLAGS = $(FUZZ_BASE_FLAGS)

tests_fuzz_record_SOURCES = tests/fuzz/record.c $(FUZZ_BROKER)
nodist_tests_fuzz_record_SOURCES = $(FUZZ_STEPS)
tests_fuzz_record_LDADD = $(FUZZ_DAEMON)
tests_fuzz_record_LDFLAGS = $(FUZZ_BROKER_FLAGS)

tests_fuzz_requests_SOURCES = tests/fuzz/requests.c $(FUZZ_BROKER)
nodist_tests_fuzz_requests_SOURCES = $(FUZZ_STEPS)
tests_fuzz_requests_LDADD = $(FUZZ_DAEMON)
tests_fuzz_requests_LDFLAGS = $(FUZZ_BROKER_FLAGS)

tests_fuzz_replies_SOURCES = tests/fuzz/replies.c tests/fuzz/mock-daemon.c \
	tests/fuzz/mock-daemon.h $(FUZZ_STEPPING)
nodist_tests_fuzz_replies_SOURCES = $(FUZZ_STEPS) $(nodist_daemon_libdaemon_la_SOURCES)
tests_fuzz_replies_LDADD = $(FUZZ_LIBRARY)
tests_fuzz_replies_LDFLAGS = $(FUZZ_STEPPING_FLAGS) \
	-Wl,--wrap=wire_connect,--wrap=recvmsg,--wrap=poll

tests_fuzz_rings_SOURCES = tests/fuzz/rings.c tests/fuzz/keys.c tests/fuzz/keys.h \
	tests/fuzz/provider.c tests/fuzz/provider.h $(FUZZ_STEPPING)
nodist_tests_fuzz_rings_SOURCES = $(FUZZ_STEPS)
tests_fuzz_rings_LDADD = $(FUZZ_DAEMON)
tests_fuzz_rings_LDFLAGS = $(FUZZ_STEPPING_FLAGS)
