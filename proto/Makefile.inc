include_HEADERS = proto/include/rdmabroker-types.h

noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_SOURCES = \
	proto/access.c proto/access.h \
	proto/alias.h \
	proto/attributes.c proto/attributes.h \
	proto/cm.c proto/cm.h \
	proto/containers.h \
	proto/driver/driver.c proto/driver/driver.h \
	proto/driver/mlx5-cq.c proto/driver/mlx5-umr.c proto/driver/mlx5.c \
	proto/driver/mlx5-layout.h proto/driver/mlx5-queues.h proto/driver/mlx5.h \
	proto/driver/mmio.h \
	proto/driver/rxe-ring.h proto/driver/rxe.c proto/driver/rxe.h \
	proto/error-kinds.c proto/error.c proto/error.h \
	proto/marks.h \
	proto/message.h \
	proto/network.c proto/network.h \
	proto/keeper.c proto/keeper.h \
	proto/preload.c proto/preload.h \
	proto/pausable-lock.h \
	proto/qp.c proto/qp.h \
	proto/ring.h \
	proto/smaps.c proto/smaps.h \
	proto/standard-fds.c proto/standard-fds.h \
	proto/text.c proto/text.h \
	proto/util.h \
	proto/uverbs.c proto/uverbs.h \
	proto/wire.c proto/wire.h \
	proto/work-request.h
nodist_proto_libproto_la_SOURCES = proto/rdmabroker.pb-c.c proto/rdmabroker.pb-c.h
proto_libproto_la_LIBADD = $(PROTOBUF_C_LIBS)

dist_pkgdata_DATA = proto/rdmabroker.proto
BUILT_SOURCES += proto/rdmabroker.pb-c.c proto/rdmabroker.pb-c.h
CLEANFILES += proto/rdmabroker.pb-c.c proto/rdmabroker.pb-c.h

proto/rdmabroker.pb-c.c: proto/rdmabroker.proto
	$(AM_V_GEN)$(PROTOC_C) -I$(srcdir) --c_out=. $(srcdir)/proto/rdmabroker.proto
proto/rdmabroker.pb-c.h: proto/rdmabroker.pb-c.c
	@test -f $@ || { rm -f proto/rdmabroker.pb-c.c; $(MAKE) proto/rdmabroker.pb-c.c; }
