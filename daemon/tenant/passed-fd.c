#include "daemon/tenant/passed-fd.h"

#include "daemon/tenant/domain.h"

struct passed_fd *passed_fd_reserve(struct domain *domain)
{
	struct error unused;
	struct passed_fd *passed =
		domain ? NEW_CHARGED(struct passed_fd, domain, COST([RESOURCE_FDS] = 1), &unused)
		       : NULL;

	if (passed)
		passed->fd = -1;
	return passed;
}

static void close_on_worker(struct job *job)
{
	close_fd(&container_of(job, struct passed_fd, job)->fd);
}

static void closed(struct job *job)
{
	struct passed_fd *passed = container_of(job, struct passed_fd, job);

	charge_refund(&passed->charge);
	free(passed);
}

void passed_fd_release(struct passed_fd *passed)
{
	if (passed && passed->fd >= 0)
		job_submit(&passed->job, &passed->charge.domain->work_queue, NULL, close_on_worker,
			   closed);
	else if (passed)
		closed(&passed->job);
}
