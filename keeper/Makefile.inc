# It is linked beside the daemon, which looks for it there.
sbin_PROGRAMS += daemon/rdmabroker-keeper
daemon_rdmabroker_keeper_SOURCES = \
	keeper/deadlines.c keeper/deadlines.h \
	keeper/items.c keeper/items.h \
	keeper/main.c \
	keeper/serve.c keeper/serve.h
daemon_rdmabroker_keeper_LDADD = proto/libproto.la
