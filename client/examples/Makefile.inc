# Users get the sources. The programs are built for the tests and the demo.
examplesdir = $(docdir)/examples
dist_examples_DATA = client/examples/first.c client/examples/kept-region.c client/examples/kv.h \
	client/examples/kv-client.c client/examples/kv-server.c

noinst_PROGRAMS += client/examples/first client/examples/kept-region \
	client/examples/kv-client client/examples/kv-server
client_examples_first_LDADD = lib/librdmabroker.la
client_examples_kept_region_LDADD = lib/librdmabroker.la
client_examples_kv_client_LDADD = lib/librdmabroker.la
client_examples_kv_server_LDADD = lib/librdmabroker.la
