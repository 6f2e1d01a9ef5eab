#include "tests/bench/stock.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/bench/loads/traffic.h"

void *made(void *object, const char *what)
{
	if (!object)
		fail("stock verbs cannot make %s: %m", what);
	return object;
}

void done(int error, const char *what)
{
	if (error)
		fail("stock verbs cannot %s: %s", what, strerror(error < 0 ? errno : error));
}

void stock_open(struct stock *stock, const char *name)
{
	struct ibv_device **list = made(ibv_get_device_list(NULL), "a list of devices");
	size_t length = strcspn(name, ":");

	for (struct ibv_device **device = list; *device && !stock->context; device++) {
		const char *found = ibv_get_device_name(*device);

		if (strlen(found) == length && strncmp(found, name, length) == 0)
			stock->context = made(ibv_open_device(*device), "a context");
	}
	ibv_free_device_list(list);
	if (!stock->context)
		fail("there is no RDMA device %s", name);
	stock->port = name[length] ? (uint8_t)strtoul(name + length + 1, NULL, 10) : 1;
	stock->pd = made(ibv_alloc_pd(stock->context), "a PD");
}

void stock_close(struct stock *stock)
{
	done(ibv_dealloc_pd(stock->pd), "free a PD");
	done(ibv_close_device(stock->context), "close the device");
}

struct ibv_mr *stock_buffer(const struct stock *stock, size_t size, int map_flags)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | map_flags, -1, 0);

	made(memory == MAP_FAILED ? NULL : memory, "a buffer");
	return made(ibv_reg_mr(stock->pd, memory, size, TRAFFIC_ACCESS), "a memory region");
}

void stock_free_buffer(struct ibv_mr *mr)
{
	void *memory = mr->addr;
	size_t size = mr->length;

	done(ibv_dereg_mr(mr), "deregister a buffer");
	munmap(memory, size);
}

/* Prefers what the daemon prefers, so that both sides' packets have the same headers. */
static int rank_gid(const struct ibv_gid_entry *entry)
{
	struct in6_addr address;

	memcpy(&address, entry->gid.raw, sizeof(address));
	return 4 * (entry->gid_type == IBV_GID_TYPE_ROCE_V2) +
	       2 * !IN6_IS_ADDR_LINKLOCAL(&address) + IN6_IS_ADDR_V4MAPPED(&address);
}

struct ibv_ah_attr stock_address(const struct stock *stock, const struct ibv_port_attr *port)
{
	struct ibv_ah_attr address = {
		.dlid = port->lid,
		.port_num = stock->port,
		.is_global = port->link_layer == IBV_LINK_LAYER_ETHERNET,
		.grh.hop_limit = 64,
	};
	struct ibv_gid_entry entry;
	int best = -1;

	for (int i = 0; i < MIN(port->gid_tbl_len, UINT8_MAX + 1); i++) {
		if (ibv_query_gid_ex(stock->context, stock->port, (uint32_t)i, &entry, 0) != 0 ||
		    rank_gid(&entry) <= best)
			continue;
		best = rank_gid(&entry);
		address.grh.dgid = entry.gid;
		address.grh.sgid_index = (uint8_t)i;
	}
	return address;
}

void stock_connect(const struct stock *stock, struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_port_attr port;

	done(ibv_query_port(stock->context, stock->port, &port), "query the port");

	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = stock->port,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = stock_address(stock, &port),
		.path_mtu = port.active_mtu,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 16,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	int rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	int rts = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	done(ibv_modify_qp(qp, &attr, init), "move a QP to INIT");
	attr.qp_state = IBV_QPS_RTR;
	done(ibv_modify_qp(qp, &attr, rtr), "move a QP to RTR");
	attr.qp_state = IBV_QPS_RTS;
	done(ibv_modify_qp(qp, &attr, rts), "move a QP to RTS");
}
