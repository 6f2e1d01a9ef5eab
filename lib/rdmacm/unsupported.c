/* The calls of librdmacm that have nothing behind them here. None looks at its arguments. */
#include <poll.h>
#include <sys/select.h>

#include "lib/rdmacm/id.h"

/* The label keeps the name from the header's prototype. A long serves as an int too. */
#define REFUSE(name, why)                                                                          \
	EXPORT long refuse_##name(void) __asm__(#name);                                            \
	long refuse_##name(void)                                                                   \
	{                                                                                          \
		rbkv_unsupported(#name, why);                                                      \
		return -1;                                                                         \
	}

#define RSOCKET(name) REFUSE(name, "there are no rsockets")
#define ECE(name) REFUSE(name, "there is no enhanced connection establishment")

/* clang-format off */
RSOCKET(raccept) RSOCKET(rbind) RSOCKET(rclose) RSOCKET(rconnect) RSOCKET(repoll_create)
RSOCKET(repoll_ctl) RSOCKET(repoll_wait) RSOCKET(rfcntl) RSOCKET(rgetpeername)
RSOCKET(rgetsockname) RSOCKET(rgetsockopt) RSOCKET(riomap) RSOCKET(riounmap) RSOCKET(riowrite)
RSOCKET(rlisten) RSOCKET(rread) RSOCKET(rreadv) RSOCKET(rrecv) RSOCKET(rrecvfrom) RSOCKET(rrecvmsg)
RSOCKET(rsend) RSOCKET(rsendmsg) RSOCKET(rsendto) RSOCKET(rsetsockopt) RSOCKET(rshutdown)
RSOCKET(rsocket) RSOCKET(rwrite) RSOCKET(rwritev)

ECE(rdma_get_remote_ece) ECE(rdma_reject_ece) ECE(rdma_set_local_ece)

REFUSE(rdma_query_addrinfo, "use rdma_getaddrinfo()")
REFUSE(rdma_resolve_addrinfo, "use rdma_getaddrinfo()")
REFUSE(rdma_write_cm_event, "a channel takes no events from its program")

/* With no rsockets, every fd is an ordinary one. */
EXPORT int rpoll(struct pollfd *fds, nfds_t count, int timeout_ms);
/* clang-format on */
EXPORT int rselect(int count, fd_set *reads, fd_set *writes, fd_set *errors,
		   struct timeval *timeout);

int rpoll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	return poll(fds, count, timeout_ms);
}

int rselect(int count, fd_set *reads, fd_set *writes, fd_set *errors, struct timeval *timeout)
{
	return select(count, reads, writes, errors, timeout);
}
