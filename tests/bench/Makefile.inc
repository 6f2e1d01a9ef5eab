check_PROGRAMS += tests/bench/bench tests/bench/bench-start-brokered tests/bench/bench-start-stock

tests_bench_bench_SOURCES = \
	tests/bench/bench.h \
	tests/bench/broker-rest.c \
	tests/bench/broker.c \
	tests/bench/broker.h \
	tests/bench/bystander.c \
	tests/bench/crowd.c \
	tests/bench/crowd.h \
	tests/bench/doorbell.c \
	tests/bench/fail.c \
	tests/bench/first-byte.c \
	tests/bench/first-byte.h \
	tests/bench/idle.c \
	tests/bench/idle.h \
	tests/bench/kept-crowd.c \
	tests/bench/link-brokered.c \
	tests/bench/link-stock.c \
	tests/bench/main.c \
	tests/bench/measure.c \
	tests/bench/neighbour.c \
	tests/bench/neighbour.h \
	tests/bench/perftest.c \
	tests/bench/process.c \
	tests/bench/process.h \
	tests/bench/regions-brokered.c \
	tests/bench/regions-stock.c \
	tests/bench/regions.h \
	tests/bench/report.c \
	tests/bench/report.h \
	tests/bench/rows.c \
	tests/bench/stock.c \
	tests/bench/stock.h \
	tests/bench/traffic.c \
	tests/bench/traffic.h \
	tests/bench/yardsticks.c \
	tests/bench/yardsticks.h
tests_bench_bench_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter $(VERBS_CFLAGS) $(JSON_CFLAGS)
tests_bench_bench_LDADD = lib/librdmabroker.la proto/libproto.la $(PROTOBUF_C_LIBS) $(VERBS_LIBS) \
	$(JSON_LIBS)

tests_bench_bench_start_brokered_SOURCES = tests/bench/start-brokered.c
tests_bench_bench_start_brokered_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
tests_bench_bench_start_brokered_LDADD = lib/librdmabroker.la

tests_bench_bench_start_stock_SOURCES = tests/bench/start-stock.c
tests_bench_bench_start_stock_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
tests_bench_bench_start_stock_LDADD = $(VERBS_LIBS)

EXTRA_PROGRAMS = tests/bench/bench-ucx
CLEANFILES += tests/bench/bench-ucx
tests_bench_bench_ucx_SOURCES = tests/bench/ucx.c
tests_bench_bench_ucx_CFLAGS = $(AM_CFLAGS) $(UCX_CFLAGS)
tests_bench_bench_ucx_LDADD = $(UCX_LIBS)

# The stage, and the one program that only the benchmarks need.
.PHONY: bench-stage
bench-stage: stage
if HAVE_UCX
	$(MAKE) $(AM_MAKEFLAGS) tests/bench/bench-ucx
	$(INSTALL_PROGRAM) tests/bench/bench-ucx 'stage$(bindir)'
endif
