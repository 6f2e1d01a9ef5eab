#include "client/commands/doctor/loopback.h"

#include <string.h>

#include "client/cli/report.h"
#include "client/query/session.h"

#define CHECK "loopback"
#define LENGTH (8 * KIB)
#define TIMEOUT_MS 10000

struct loopback {
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct rbk_descriptor remote;
	struct ibv_wc wc;
};

/* Reads the first half of a region into the second. */
static bool transfer(struct loopback *loopback, struct rbk_session *session)
{
	const uint32_t access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	struct ibv_qp *peer;

	if (rbk_region_create(session, 2 * LENGTH, access, NULL, &loopback->mr) < 0 ||
	    rbk_region_describe(loopback->mr, &loopback->remote) < 0 ||
	    rbk_qp_pair(session, RBK_OPTS(rbk_qp_opts, .access = access), &loopback->qp, &peer) < 0)
		return false;

	uint8_t *bytes = loopback->mr->addr;
	for (size_t i = 0; i < LENGTH; i++)
		bytes[i] = (uint8_t)(i % UINT8_MAX + 1);
	return rbk_post_read(loopback->qp, 1, loopback->mr, bytes + LENGTH, LENGTH,
			     &loopback->remote, 0) >= 0 &&
	       rbk_cq_wait(loopback->qp->send_cq, TIMEOUT_MS, &loopback->wc) >= 0;
}

void check_loopback(struct findings *findings, const struct invocation *call, const char *device)
{
	CLEANUP(session_close) struct rbk_session *session = NULL;
	struct loopback loopback = { 0 };
	struct invocation on_device = *call;

	on_device.option[OPTION_DEVICE] = device;
	if (session_open(&on_device, &session) < 0 || !transfer(&loopback, session)) {
		const struct rbk_error *error = rbk_last_error();

		/* A policy that forbids the test is doing its job. */
		finding(findings, CHECK,
			error->code == RBK_E_POLICY ? VERDICT_WARNING : VERDICT_FAILED,
			"on %s, " ERROR_FORMAT, device, ERROR_WORDS(error));
	} else if (loopback.wc.status != IBV_WC_SUCCESS) {
		finding(findings, CHECK, VERDICT_FAILED,
			"a read on %s ended with \"%s\"; check the interface's address and MTU, "
			"and "
			"that no firewall drops UDP port 4791",
			device, ibv_wc_status_str(loopback.wc.status));
	} else if (memcmp(loopback.mr->addr, (char *)loopback.mr->addr + LENGTH, LENGTH) != 0) {
		finding(findings, CHECK, VERDICT_FAILED,
			"a read on %s gave the wrong bytes; look for the driver's errors in "
			"`dmesg`",
			device);
	} else {
		finding(findings, CHECK, VERDICT_OK, "read and compared %llu bytes on %s", LENGTH,
			device);
	}
}
