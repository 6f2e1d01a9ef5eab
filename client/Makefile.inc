bin_PROGRAMS += client/rdmabrokerctl
client_rdmabrokerctl_SOURCES = \
	client/admin.c \
	client/arguments.c client/arguments.h \
	client/column.c client/column.h \
	client/command.c client/command.h \
	client/control.c client/control.h \
	client/explain.c \
	client/help.c client/help.h \
	client/inspect.c \
	client/json-output.c client/json-output.h \
	client/listing.c client/listing.h \
	client/main.c \
	client/pipeline.c client/pipeline.h \
	client/progress.c client/progress.h \
	client/region.c \
	client/report.c client/report.h \
	client/serve.c \
	client/session.c client/session.h \
	client/sink.c client/sink.h \
	client/source.c client/source.h \
	client/table.c client/table.h \
	client/transfer.c
client_rdmabrokerctl_CFLAGS = $(AM_CFLAGS) $(JSON_CFLAGS) $(SMARTCOLS_CFLAGS) $(VERBS_CFLAGS)
client_rdmabrokerctl_LDADD = lib/librdmabroker.la proto/libproto.la $(JSON_LIBS) \
	$(SMARTCOLS_LIBS) $(VERBS_LIBS)
