# One image for the daemon, the keeper, the tool and the example application. See docs/kubernetes.md.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM $BASE AS build
COPY scripts/packages.sh /tmp/
RUN apt-get update && \
	bash -c 'source /tmp/packages.sh && apt-get install -y --no-install-recommends ${packages[build]}'
COPY . /source
WORKDIR /source/build
RUN autoreconf -i .. && \
	../configure --prefix=/usr --sysconfdir=/etc --libdir="/usr/lib/$(gcc -print-multiarch)" \
		CPPFLAGS=-D_FORTIFY_SOURCE=2 CFLAGS='-O2 -fstack-protector-strong' LDFLAGS=-Wl,-z,now && \
	make -j"$(nproc)" install DESTDIR=/installed && \
	./libtool --mode=install install client/examples/kv-server client/examples/kv-client /installed/usr/bin

# To use programs that you have built already: --build-context installed=DESTDIR
FROM scratch AS installed
COPY --from=build /installed /

FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends \
	ibverbs-providers libevent-core-2.1-7 libevent-extra-2.1-7 libjson-c5 libncursesw6 \
	libprotobuf-c1 librdmacm1 && \
	apt-get clean && rm -rf /var/lib/apt/lists/*
# The node sees these numbers too. They lie above the range of adduser, and below that of DynamicUser=.
RUN groupadd --gid 60800 rdmabroker && groupadd --gid 60801 rdmabroker-monitor && \
	useradd --uid 60800 --gid rdmabroker --groups rdmabroker-monitor --no-log-init \
		--key UID_MAX=60800 --home-dir /nonexistent --shell /usr/sbin/nologin rdmabroker
COPY --from=installed /usr/lib /usr/lib
COPY --from=installed /usr/sbin /usr/sbin
COPY --from=installed /usr/bin/rdmabrokerctl /usr/bin/kv-server /usr/bin/kv-client /usr/bin/
USER 65534:65534
CMD ["rdmabrokerctl", "--help"]
