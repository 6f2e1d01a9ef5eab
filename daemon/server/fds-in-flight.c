#include "daemon/server/fds-in-flight.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "daemon/base/loop.h"
#include "daemon/server/inbox.h"
#include "daemon/tenant/domain.h"

/*
 * The session's own charge covers these, which are all that a client has if it waits for replies.
 */
#define FDS_FREE 2
#define FDS_PER_REPLY_MAX 2
/* The kernel counts at least this much for each packet in a socket. */
#define PACKET_BYTES_MIN 512
#define LOOK_AGAIN_MS 1000

struct lingering {
	struct list link;
	int socket;
	bool ends_in_notice;
	struct charge charge;
};

static struct list lingering_sockets = LIST_INIT_STATIC(lingering_sockets);
static struct event *timer;
static bool stopped;

static unsigned int most_fds_in(int socket, bool ends_in_notice)
{
	int bytes = 0;

	ioctl(socket, SIOCOUTQ, &bytes);
	return (unsigned int)MAX(bytes / PACKET_BYTES_MIN - ends_in_notice, 0) * FDS_PER_REPLY_MAX;
}

static int charge_for(struct fds_in_flight *in_flight, unsigned int fds, struct domain *domain,
		      struct error *error)
{
	charge_refund(&in_flight->charge);
	return fds <= FDS_FREE ? 0
			       : charge_take(&in_flight->charge, domain,
					     COST([RESOURCE_FDS] = fds - FDS_FREE), error);
}

/* For fds that are out there already, whatever the limit says. */
static void charge_anyway(struct fds_in_flight *in_flight, unsigned int fds, struct domain *domain)
{
	struct error unused;

	quota_enforce(false);
	charge_for(in_flight, fds, domain, &unused);
	quota_enforce(true);
}

static void recount(struct fds_in_flight *in_flight, int socket, unsigned int queued)
{
	unsigned int most = most_fds_in(socket, in_flight->ends_in_notice) + queued;

	in_flight->fds = MIN(in_flight->fds, most);
}

void fds_in_flight_review(struct fds_in_flight *in_flight, int socket, unsigned int queued)
{
	if (in_flight->fds)
		recount(in_flight, socket, queued);
	if (in_flight->charge.domain)
		charge_anyway(in_flight, in_flight->fds, in_flight->charge.domain);
}

int fds_in_flight_afford(struct fds_in_flight *in_flight, int socket, unsigned int queued,
			 unsigned int more, struct domain *domain, struct error *error)
{
	if (in_flight->fds + more > FDS_FREE)
		recount(in_flight, socket, queued);
	if (charge_for(in_flight, in_flight->fds + more, domain, error) < 0) {
		charge_anyway(in_flight, in_flight->fds, domain);
		return error_result(error);
	}
	in_flight->fds += more;
	return 0;
}

static void let_go(struct lingering *lingering)
{
	list_remove(&lingering->link);
	inbox_close(&lingering->socket);
	charge_refund(&lingering->charge);
	free(lingering);
}

static void look_again_later(struct retry *unused);

static void on_timer(int fd, short what, void *unused)
{
	list_for_each(struct lingering, lingering, &lingering_sockets, link)
		if (!most_fds_in(lingering->socket, lingering->ends_in_notice))
			let_go(lingering);
	loop_cancel(&timer);
	look_again_later(NULL);
}

static void look_again_later(struct retry *unused)
{
	static struct retry retry;

	if (!timer && !list_empty(&lingering_sockets) &&
	    !(timer = loop_timer(LOOK_AGAIN_MS, on_timer, NULL)))
		loop_retry(&retry, look_again_later);
}

void fds_in_flight_close(struct fds_in_flight *in_flight, int *socket, struct domain *domain)
{
	if (in_flight->fds)
		recount(in_flight, *socket, 0);

	struct lingering *lingering =
		in_flight->fds && domain && !stopped ? malloc(sizeof(*lingering)) : NULL;
	if (!lingering) {
		charge_refund(&in_flight->charge);
		inbox_close(socket);
		return;
	}
	inbox_discard(*socket);
	charge_anyway(in_flight, FDS_FREE + in_flight->fds + 1, domain);
	*lingering = (struct lingering){ .socket = take_fd(socket),
					 .ends_in_notice = in_flight->ends_in_notice,
					 .charge = in_flight->charge };
	list_append(&lingering_sockets, &lingering->link);
	look_again_later(NULL);
}

void fds_in_flight_stop(void)
{
	stopped = true;
	loop_cancel(&timer);
	list_for_each(struct lingering, lingering, &lingering_sockets, link)
		let_go(lingering);
}
