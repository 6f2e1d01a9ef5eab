#include "client/transfer/gate.h"

#include <string.h>

#include "client/cli/arguments.h"
#include "client/cli/report.h"
#include "proto/util.h"

/* So that unwanted peers cannot fill a log. */
#define REPORT_INTERVAL_MS 1000

int gate_parse(struct gate *gate, const struct invocation *call)
{
	int status = option_index(call, OPTION_MAX_PEERS, &gate->max_peers);

	if (!status && call->option[OPTION_MAX_PEERS] && !gate->max_peers)
		return fail_usage("--max-peers is 0; give 1 or more");
	gate->allowed = call->allowed.count ? &call->allowed : NULL;
	return status;
}

uint32_t gate_listen_flags(const struct gate *gate)
{
	return gate->max_peers ? 0 : RBK_LISTEN_LEAVE_ROOM;
}

/* The peer is "192.0.2.1:7471", "[2001:db8::1]:7471" or "[fe80::1%2]:7471". */
static bool is_allowed(const struct gate *gate, const struct rbk_request *request)
{
	const char *peer = rbk_request_peer(request);
	bool is_ipv6 = *peer == '[';
	char host[RBK_ADDRESS_SIZE];
	struct network network;

	copy_string(host, sizeof(host), peer + is_ipv6);
	host[strcspn(host, is_ipv6 ? "%]" : ":")] = '\0';
	return network_parse(host, &network) &&
	       network_list_admits(gate->allowed, &network.base, rbk_request_is_loopback(request));
}

bool gate_admits(struct gate *gate, struct rbk_request *request)
{
	const char *reason;

	if (gate->allowed && !is_allowed(gate, request))
		reason = "no --allow has its address";
	else if (gate->max_peers && gate->peers >= gate->max_peers)
		reason = "--max-peers has been reached";
	else
		return true;
	if (monotonic_ms() >= gate->next_report_ms) {
		report("rejected %s: %s", rbk_request_peer(request), reason);
		gate->next_report_ms = monotonic_ms() + REPORT_INTERVAL_MS;
	}
	rbk_reject(request, NULL, 0);
	return false;
}
