check_PROGRAMS += tests/bench/bench

tests_bench_bench_SOURCES = \
	tests/bench/bench.h \
	tests/bench/broker.c \
	tests/bench/broker.h \
	tests/bench/fail.c \
	tests/bench/idle.c \
	tests/bench/idle.h \
	tests/bench/link-brokered.c \
	tests/bench/link-stock.c \
	tests/bench/main.c \
	tests/bench/measure.c \
	tests/bench/report.c \
	tests/bench/report.h \
	tests/bench/rows.c \
	tests/bench/traffic.c \
	tests/bench/traffic.h \
	tests/bench/yardsticks.c \
	tests/bench/yardsticks.h
tests_bench_bench_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter $(VERBS_CFLAGS) $(JSON_CFLAGS)
tests_bench_bench_LDADD = lib/librdmabroker.la $(VERBS_LIBS) $(JSON_LIBS)
