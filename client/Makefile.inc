bin_PROGRAMS += client/rdmabrokerctl
client_rdmabrokerctl_SOURCES = \
	client/admin.c \
	client/arguments.c client/arguments.h \
	client/column.c client/column.h \
	client/command.c client/command.h \
	client/control.c client/control.h \
	client/doctor/doctor.c \
	client/doctor/findings.c client/doctor/findings.h \
	client/doctor/kernel.c client/doctor/kernel.h \
	client/doctor/loopback.c client/doctor/loopback.h \
	client/explain.c \
	client/file.c client/file.h client/file-message.h \
	client/gate.c client/gate.h \
	client/help.c client/help.h \
	client/json-output.c client/json-output.h \
	client/list.c \
	client/listing.c client/listing.h \
	client/listings.c \
	client/lookup.c client/lookup.h \
	client/main.c \
	client/metrics.c \
	client/pipeline.c client/pipeline.h \
	client/progress.c client/progress.h \
	client/region.c \
	client/report.c client/report.h \
	client/serve.c \
	client/serve-files.c client/serve-files.h \
	client/session.c client/session.h \
	client/show.c \
	client/sink.c client/sink.h \
	client/source.c client/source.h \
	client/status.c \
	client/table.c client/table.h \
	client/transfer.c \
	client/view.c client/view.h \
	client/watch.c
client_rdmabrokerctl_CFLAGS = $(AM_CFLAGS) $(JSON_CFLAGS) $(SMARTCOLS_CFLAGS) $(VERBS_CFLAGS)
client_rdmabrokerctl_LDADD = lib/librdmabroker.la proto/libproto.la $(JSON_LIBS) \
	$(SMARTCOLS_LIBS) $(VERBS_LIBS)
