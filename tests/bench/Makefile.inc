check_PROGRAMS += tests/bench/bench tests/bench/bench-start-brokered tests/bench/bench-start-stock

tests_bench_bench_SOURCES = \
	tests/bench/bench.h \
	tests/bench/broker-rest.c \
	tests/bench/broker.c \
	tests/bench/broker.h \
	tests/bench/fail.c \
	tests/bench/main.c \
	tests/bench/measure.c \
	tests/bench/pair.c \
	tests/bench/pair.h \
	tests/bench/local/cores.c \
	tests/bench/local/cores.h \
	tests/bench/local/ping-pong.c \
	tests/bench/local/programs.c \
	tests/bench/local/two-cores.h \
	tests/bench/process.c \
	tests/bench/process.h \
	tests/bench/report.c \
	tests/bench/report.h \
	tests/bench/rows.c \
	tests/bench/stock.c \
	tests/bench/stock.h \
	tests/bench/scale/crowd.c \
	tests/bench/scale/crowd.h \
	tests/bench/scale/kept-crowd.c \
	tests/bench/scale/queue-crowd.c \
	tests/bench/scale/queue-crowd.h \
	tests/bench/loads/bystander.c \
	tests/bench/loads/connections.c \
	tests/bench/loads/connections.h \
	tests/bench/loads/doorbell.c \
	tests/bench/loads/first-byte.c \
	tests/bench/loads/first-byte.h \
	tests/bench/loads/idle.c \
	tests/bench/loads/idle.h \
	tests/bench/loads/instructions.c \
	tests/bench/loads/instructions.h \
	tests/bench/loads/link-brokered.c \
	tests/bench/loads/link-stock.c \
	tests/bench/loads/neighbour.c \
	tests/bench/loads/neighbour.h \
	tests/bench/loads/perftest.c \
	tests/bench/loads/python.c \
	tests/bench/loads/reg-mr.c \
	tests/bench/loads/regions-brokered.c \
	tests/bench/loads/regions-stock.c \
	tests/bench/loads/regions.h \
	tests/bench/loads/traffic.c \
	tests/bench/loads/traffic.h \
	tests/bench/loads/yardsticks.c \
	tests/bench/loads/yardsticks.h
tests_bench_bench_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter $(VERBS_CFLAGS) $(JSON_CFLAGS)
tests_bench_bench_LDADD = lib/librdmabroker.la proto/libproto.la $(PROTOBUF_C_LIBS) $(VERBS_LIBS) \
	$(JSON_LIBS)

tests_bench_bench_start_brokered_SOURCES = tests/bench/programs/start-brokered.c
tests_bench_bench_start_brokered_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
tests_bench_bench_start_brokered_LDADD = lib/librdmabroker.la

tests_bench_bench_start_stock_SOURCES = tests/bench/programs/start-stock.c
tests_bench_bench_start_stock_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
tests_bench_bench_start_stock_LDADD = $(VERBS_LIBS)

check_PROGRAMS += tests/bench/bench-reg-mr
tests_bench_bench_reg_mr_SOURCES = tests/bench/programs/reg-mr.c tests/bench/fail.c \
	tests/bench/process.c tests/bench/stock.c
tests_bench_bench_reg_mr_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
tests_bench_bench_reg_mr_LDADD = $(VERBS_LIBS)

EXTRA_PROGRAMS = tests/bench/bench-ucx
CLEANFILES += tests/bench/bench-ucx
tests_bench_bench_ucx_SOURCES = tests/bench/programs/ucx.c
tests_bench_bench_ucx_CFLAGS = $(AM_CFLAGS) $(UCX_CFLAGS)
tests_bench_bench_ucx_LDADD = $(UCX_LIBS)

EXTRA_PROGRAMS += tests/bench/bench-mlx5
CLEANFILES += tests/bench/bench-mlx5
tests_bench_bench_mlx5_SOURCES = tests/bench/programs/mlx5.c tests/bench/fail.c \
	tests/bench/process.c tests/bench/stock.c
tests_bench_bench_mlx5_CFLAGS = $(AM_CFLAGS) $(VERBS_CFLAGS)
tests_bench_bench_mlx5_LDADD = lib/librdmabroker.la proto/libproto.la $(VERBS_LIBS)

EXTRA_DIST += tests/bench/programs/bench-python

# The stage, and the programs that only the benchmarks need.
.PHONY: bench-stage
bench-stage: stage
	$(INSTALL_SCRIPT) $(srcdir)/tests/bench/programs/bench-python 'stage$(bindir)'
	$(MAKE) $(AM_MAKEFLAGS) tests/bench/bench-mlx5
	$(LIBTOOL) --mode=install $(INSTALL_PROGRAM) tests/bench/bench-mlx5 '$(abs_builddir)/stage$(bindir)'
if HAVE_UCX
	$(MAKE) $(AM_MAKEFLAGS) tests/bench/bench-ucx
	$(INSTALL_PROGRAM) tests/bench/bench-ucx 'stage$(bindir)'
endif
