INSTALLED_FOLDERS = -DBINDIR='"$(bindir)"' -DSBINDIR='"$(sbindir)"' -DPKGLIBDIR='"$(pkglibdir)"'

bin_PROGRAMS += client/rdmabrokerctl
client_rdmabrokerctl_SOURCES = \
	client/cli/arguments.c \
	client/cli/command.c client/cli/command.h \
	client/cli/progress.c client/cli/progress.h \
	client/cli/report.c client/cli/report.h \
	client/commands/admin.c \
	client/commands/commands.c client/commands/commands.h \
	client/commands/doctor/doctor.c \
	client/commands/doctor/findings.c client/commands/doctor/findings.h \
	client/commands/doctor/kernel.c client/commands/doctor/kernel.h \
	client/commands/doctor/loopback.c client/commands/doctor/loopback.h \
	client/commands/domain.c \
	client/commands/explain.c \
	client/commands/get-put.c \
	client/commands/help.c \
	client/commands/list.c \
	client/commands/load-dump.c \
	client/commands/metrics/collect.c client/commands/metrics/collect.h \
	client/commands/metrics/device-counters.c client/commands/metrics/device-counters.h \
	client/commands/metrics/exposition.c client/commands/metrics/exposition.h \
	client/commands/metrics/http.c client/commands/metrics/http.h \
	client/commands/metrics/metrics.c \
	client/commands/region.c \
	client/commands/run/installation.c client/commands/run/installation.h \
	client/commands/run/private.c client/commands/run/private.h \
	client/commands/run/program.c client/commands/run/program.h \
	client/commands/run/run.c \
	client/commands/serve.c \
	client/commands/show.c \
	client/commands/status.c \
	client/commands/top/frame.c client/commands/top/frame.h \
	client/commands/top/sample.c client/commands/top/sample.h \
	client/commands/top/screen.c client/commands/top/screen.h \
	client/commands/top/top.c \
	client/commands/watch.c \
	client/main.c \
	client/output/column.c client/output/column.h \
	client/output/json-output.c client/output/json-output.h \
	client/output/table.c client/output/table.h \
	client/output/view.c client/output/view.h \
	client/query/listing.c client/query/listing.h \
	client/query/listings.c \
	client/query/lookup.c client/query/lookup.h \
	client/query/session.c client/query/session.h \
	client/transfer/export.c client/transfer/export.h \
	client/transfer/file-message.h \
	client/transfer/file-server.c client/transfer/file-server.h \
	client/transfer/file.c client/transfer/file.h \
	client/transfer/peers.c client/transfer/peers.h \
	client/transfer/pipeline.c client/transfer/pipeline.h \
	client/transfer/sink.c client/transfer/sink.h \
	client/transfer/source.c client/transfer/source.h
client_rdmabrokerctl_CPPFLAGS = $(AM_CPPFLAGS) $(INSTALLED_FOLDERS)
client_rdmabrokerctl_CFLAGS = $(AM_CFLAGS) $(CURSES_CFLAGS) $(HTTP_CFLAGS) $(JSON_CFLAGS) $(SMARTCOLS_CFLAGS) $(VERBS_CFLAGS)
# The library's objects, since it does not export lib/session/control.h.
client_rdmabrokerctl_DEPENDENCIES = $(lib_librdmabroker_la_OBJECTS) proto/libproto.la
client_rdmabrokerctl_LDADD = $(client_rdmabrokerctl_DEPENDENCIES) $(CURSES_LIBS) $(JSON_LIBS) $(SMARTCOLS_LIBS) \
	$(HTTP_LIBS) $(VERBS_LIBS)
