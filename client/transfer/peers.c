#include "client/transfer/peers.h"

#include "client/cli/report.h"
#include "client/transfer/file-message.h"

/* So that unwanted peers cannot fill a log. */
#define REPORT_INTERVAL_MS 1000

/* The peer is "192.0.2.1:7471", "[2001:db8::1]:7471" or "[fe80::1%2]:7471". */
static bool is_allowed(const struct network_list *allowed, const struct rbk_request *request)
{
	const char *peer = rbk_request_peer(request);
	bool is_ipv6 = *peer == '[';
	char host[RBK_ADDRESS_SIZE];
	struct network network;

	copy_string(host, sizeof(host), peer + is_ipv6);
	host[strcspn(host, is_ipv6 ? "%]" : ":")] = '\0';
	return network_parse(host, &network) &&
	       network_list_admits(allowed, &network.base, rbk_request_is_loopback(request));
}

static bool is_admitted(struct peers *peers, const struct rbk_request *request)
{
	const struct invocation *call = peers->export->call;
	const char *reason;

	if (call->allowed.count && !is_allowed(&call->allowed, request))
		reason = "no --allow has its address";
	else if (peers->count >= option_or(call, OPTION_MAX_PEERS, UINT64_MAX))
		reason = "--max-peers has been reached";
	else
		return true;
	if (monotonic_ms() >= peers->next_report_ms) {
		report("rejected %s: %s", rbk_request_peer(request), reason);
		peers->next_report_ms = monotonic_ms() + REPORT_INTERVAL_MS;
	}
	return false;
}

/* The descriptor is read for each peer, since a restart of the daemon may have changed the keys. */
static int prepare(struct peers *peers, const char *device_name, bool knows_files,
		   struct ibv_qp **qp, uint8_t packed[RBK_DESCRIPTOR_SIZE], struct error *error)
{
	struct export *export = peers->export;
	struct export_device *device = export_on_device(export, device_name, error);
	struct rbk_descriptor served;

	if (!device)
		return error_result(error);

	struct rbk_qp_opts opts =
		RBK_INIT(rbk_qp_opts, .pd = device->pd, .send_cq = knows_files ? NULL : device->cq,
			 .send_depth = 1, .recv_depth = 1, .access = peers->qp_access);
	if (rbk_qp_create(export->session, &opts, qp) < 0 || export_describe(device, &served) < 0 ||
	    rbk_descriptor_pack(&served, packed) < 0)
		return api_last_failure(error);
	if (!knows_files)
		return 0;

	struct file file = { device->mr, export->call->number[OPTION_OFFSET],
			     .room = served.length };
	return file_peer_start(&peers->file_peers, export->session, *qp, file,
			       served.access & peers->qp_access, error);
}

static void accept_peer(struct peers *peers, struct rbk_request *request)
{
	uint8_t packed[RBK_DESCRIPTOR_SIZE + FILE_GREETING_SIZE];
	bool knows_files = has_file_greeting(rbk_request_data(request), 0);
	struct rbk_connect_opts opts =
		RBK_INIT(rbk_connect_opts, .private_data = packed,
			 .private_data_length = knows_files ? sizeof(packed) : RBK_DESCRIPTOR_SIZE);
	char address[RBK_ADDRESS_SIZE];
	struct ibv_qp *qp = NULL;
	struct error error;

	copy_string(address, sizeof(address), rbk_request_peer(request));
	memcpy(packed + RBK_DESCRIPTOR_SIZE, FILE_GREETING, FILE_GREETING_SIZE);
	if (prepare(peers, rbk_request_device(request), knows_files, &qp, packed, &error) < 0) {
		rbk_reject(request, NULL, 0);
	} else if (rbk_accept_async(request, qp, &opts, NULL) < 0) {
		api_last_failure(&error);
	} else {
		peers->count++;
		return;
	}
	report("cannot accept %s: " ERROR_FORMAT, address, ERROR_WORDS(&error));
	if (qp)
		file_peer_destroy_qp(&peers->file_peers, qp);
}

void peers_answer(struct peers *peers, struct rbk_request *request)
{
	if (is_admitted(peers, request))
		accept_peer(peers, request);
	else
		rbk_reject(request, NULL, 0);
}

void peers_drop(struct peers *peers, struct ibv_qp *qp)
{
	peers->count--;
	if (file_peer_destroy_qp(&peers->file_peers, qp) < 0)
		report(ERROR_FORMAT, ERROR_WORDS(rbk_last_error()));
}

void peers_drop_silent(struct peers *peers, uint64_t limit_ms)
{
	struct ibv_qp *qp;

	while ((qp = file_peers_find_silent(peers->file_peers, limit_ms))) {
		report("dropped a peer: its put was silent for longer than --put-timeout");
		peers_drop(peers, qp);
	}
}
