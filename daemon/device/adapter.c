#include "daemon/device/adapter.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/device/adapter-query.h"
#include "daemon/device/backend.h"
#include "daemon/device/cm/cm.h"
#include "daemon/device/memlock.h"
#include "daemon/device/rereg.h"
#include "proto/driver/mlx5-layout.h"
#include "proto/ring.h"
#include "proto/text.h"

#define SOFT_ROCE_REMEDY                                                                           \
	"to add Soft-RoCE, run `sudo modprobe rdma_rxe` and "                                      \
	"`sudo rdma link add rxe0 type rxe netdev INTERFACE`, or to do without RDMA use --device " \
	"local"

#define SIW_VENDOR_ID 0x626d74
#define PROBE_PINNED_BYTES (16 * KIB)

static const struct backend *const direct_backends[] = {
	&rxe_backend,
#ifdef HAVE_MLX5
	&mlx5_backend,
#endif
};

static void read_driver(struct ibv_device *adapter, char *driver, size_t size)
{
	char path[IBV_SYSFS_PATH_MAX + 32];
	char target[PATH_MAX] = "";

	/* Only rxe has this file. Its driver link, if any, is that of the network card under it. */
	snprintf(path, sizeof(path), "%s/parent", adapter->ibdev_path);
	if (access(path, F_OK) == 0) {
		copy_string(driver, size, "rxe");
		return;
	}
	snprintf(path, sizeof(path), "%s/device/driver", adapter->ibdev_path);
	ssize_t length = readlink(path, target, sizeof(target) - 1);
	target[MAX(length, 0)] = '\0';
	copy_string(driver, size, length > 0 ? basename(target) : "unknown");
}

static uint32_t offered_access(const struct ibv_device_attr_ex *attr)
{
	uint32_t windows = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A |
			   IBV_DEVICE_MEM_WINDOW_TYPE_2B;
	uint32_t paged = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |
			 IBV_ODP_SUPPORT_READ;
	uint32_t access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

	if (attr->orig_attr.atomic_cap != IBV_ATOMIC_NONE)
		access |= IBV_ACCESS_REMOTE_ATOMIC;
	if (attr->orig_attr.device_cap_flags & windows)
		access |= IBV_ACCESS_MW_BIND;
	if (attr->odp_caps.general_caps & IBV_ODP_SUPPORT &&
	    (attr->odp_caps.per_transport_caps.rc_odp_caps & paged) == paged)
		access |= IBV_ACCESS_ON_DEMAND;
	return access;
}

/*
 * Verbs has no query for the inline limit, nor for whether a device has RC QPs at all, so try some.
 * The sizes are those at which known providers draw the line.
 */
static int probe_inline_limit(struct ibv_context *verbs, uint32_t *limit)
{
	static const uint32_t sizes[] = { RING_INLINE_MAX, 256, 216, 128, 96, 80, 64, 48, 32, 0 };
	struct ibv_pd *pd = ibv_alloc_pd(verbs);
	struct ibv_cq *cq = pd ? ibv_create_cq(verbs, 2, NULL, NULL, 0) : NULL;
	struct ibv_qp *qp = NULL;

	for (size_t i = 0; cq && !qp && i < ARRAY_SIZE(sizes); i++) {
		struct ibv_qp_init_attr attr = { .send_cq = cq,
						 .recv_cq = cq,
						 .cap = { 1, 1, 1, 1, sizes[i] },
						 .qp_type = IBV_QPT_RC };

		qp = ibv_create_qp(pd, &attr);
		*limit = sizes[i];
	}

	int result = qp ? ibv_destroy_qp(qp) : verbs_null_result();
	if (cq)
		ibv_destroy_cq(cq);
	if (pd)
		ibv_dealloc_pd(pd);
	return verbs_result(result);
}

/* A driver that takes dma-bufs gets as far as looking at the fd. */
static bool takes_dmabufs(struct ibv_context *verbs)
{
	struct ibv_pd *pd = ibv_alloc_pd(verbs);
	bool refuses = pd && !ibv_reg_dmabuf_mr(pd, 0, base_page_size(), 0, -1, 0) &&
		       (errno == EOPNOTSUPP || errno == EPROTONOSUPPORT);

	if (pd)
		ibv_dealloc_pd(pd);
	return !refuses;
}

/* No device says whether it has UC. One that lacks it refuses the QP. */
static uint32_t offered_features(const struct ibv_device_attr_ex *extended,
				 enum transport transport)
{
	const uint64_t has_atomic_write = 1ULL << 40; /* the headers have no name for it */
	const struct ibv_device_attr *attr = &extended->orig_attr;
	uint32_t features = attr->max_srq ? RBK_FEATURE_SRQ : 0;

	if (transport == TRANSPORT_IWARP)
		return features;
	return features | RBK_FEATURE_UC | (attr->max_ah ? RBK_FEATURE_UD : 0) |
	       (attr->max_ah && attr->max_mcast_grp ? RBK_FEATURE_MULTICAST : 0) |
	       (extended->device_cap_flags_ex & has_atomic_write ? RBK_FEATURE_ATOMIC_WRITE : 0);
}

static int describe(struct device *device, struct ibv_device *adapter, uint8_t *port_count)
{
	struct ibv_device_attr_ex extended = { 0 };
	const struct ibv_device_attr *attr = &extended.orig_attr;
	struct ibv_port_attr port;
	int result = verbs_result(ibv_query_device_ex(device->verbs, NULL, &extended));

	if (result == 0 && fcntl(device->verbs->async_fd, F_SETFL, O_NONBLOCK) < 0)
		result = -errno;
	if (result == 0)
		result = device->ops->query_port(device, &port);
	if (result < 0)
		return result;

	device->attr = *attr;
	*port_count = device->port_count = attr->phys_port_cnt;
	if (adapter->transport_type == IBV_TRANSPORT_IWARP)
		device->transport = TRANSPORT_IWARP;
	else if (port.link_layer == IBV_LINK_LAYER_ETHERNET)
		device->transport = TRANSPORT_ROCE;
	else
		device->transport = TRANSPORT_INFINIBAND;
	device->limits = (Rbk__DeviceLimits){
		.base = PROTOBUF_C_MESSAGE_INIT(&rbk__device_limits__descriptor),
		.access = offered_access(&extended),
		.max_queue_depth = (uint32_t)attr->max_qp_wr,
		.max_sge = MIN((uint32_t)attr->max_sge, RING_SGE_MAX),
		.max_cq_entries = (uint32_t)attr->max_cqe,
		/* rdma_cm carries 8 bits, and gives 255 a meaning of its own. */
		.max_read_depth =
			(uint32_t)MIN(MIN(attr->max_qp_rd_atom, attr->max_qp_init_rd_atom), 254),
		.max_region_length = attr->max_mr_size,
		.max_message_length = port.max_msg_sz,
		.gid_count = (uint32_t)port.gid_tbl_len,
		.pkey_count = port.pkey_tbl_len,
		.features = offered_features(&extended, device->transport),
		.max_srq_depth = (uint32_t)attr->max_srq_wr,
		.max_srq_sge = MIN((uint32_t)attr->max_srq_sge, RING_SGE_MAX),
	};
	/* siw's driver link is that of the network card under it. */
	if (attr->vendor_id == SIW_VENDOR_ID)
		copy_string(device->driver, sizeof(device->driver), "siw");
	else
		read_driver(adapter, device->driver, sizeof(device->driver));
	device->ignores_iova = strcmp(device->driver, "siw") == 0;

	bool is_rxe = strcmp(device->driver, "rxe") == 0;
	/* When it pages on demand, rxe moves the first bytes of the page, whatever was asked. */
	if (is_rxe)
		device->limits.access &= ~(uint32_t)IBV_ACCESS_ON_DEMAND;
	device->reuses_keys = strstr(device->driver, "mlx5") == device->driver;
	device->invalidation_can_crash = is_rxe;
	device->checks_qp_access = is_rxe;
	device->works_in_threads = is_rxe;

	bool is_hardware = !is_rxe && strcmp(device->driver, "siw") != 0;
	/* On iWARP the kernel moves a QP as it connects, so its state cannot be remembered. */
	device->slow_queries = is_hardware && device->transport != TRANSPORT_IWARP;
	/* Verbs has no query for this hint. It is about PCIe. */
	if (is_hardware)
		device->limits.access |= IBV_ACCESS_RELAXED_ORDERING;
	/* The driver of an mlx5 adapter is mlx5_core, and that of a sub-function mlx5_core.sf. */
	for (size_t i = 0; i < ARRAY_SIZE(direct_backends); i++)
		if (strstr(device->driver, direct_backends[i]->name) == device->driver)
			device->direct = direct_backends[i];
	device->relay = &verbs_backend;
	/* On iWARP the relay copies into regions, for which it must map them. */
	if (device->transport != TRANSPORT_IWARP && takes_dmabufs(device->verbs))
		device->limits.features |= RBK_FEATURE_DMABUF;
	rereg_probe(device);
	return probe_inline_limit(device->verbs, &device->limits.max_inline);
}

/*
 * Some providers take a small message out of the completion and memcpy() it to the request's
 * address, with no check of its key. In the relay that is a client's choice of the daemon's memory.
 * mlx5 can be told not to, and hns cannot.
 */
static bool can_be_relayed(const struct device *device)
{
	return strncmp(device->driver, "hns", strlen("hns")) != 0;
}

static int check_usable(const struct device *device, int result, struct ibv_device *adapter,
			struct error *error)
{
	/* A provider whose rings are pinned cannot even make the QP that describe() tries. */
	if (device->verbs && memlock_explain(result, PROBE_PINNED_BYTES, error) < 0)
		return error_result(error);
	if (result == -EACCES || result == -EPERM || result == -ENOENT)
		return error_set(
			error, RBK_E_NO_DEVICE, "device",
			"%s cannot be opened: %s; give the daemon read and write access to "
			"/dev/infiniband/%s",
			device->name, strerror(-result), adapter->dev_name);
	if (result == -EOPNOTSUPP || (adapter->transport_type != IBV_TRANSPORT_IB &&
				      adapter->transport_type != IBV_TRANSPORT_IWARP))
		return error_set(error, RBK_E_NO_DEVICE, "device",
				 "%s has no reliable-connected QPs; " SOFT_ROCE_REMEDY,
				 device->name);
	if (!can_be_relayed(device))
		return error_set(error, RBK_E_NO_DEVICE, "device",
				 "%s cannot be served, as its provider would copy small messages "
				 "into the daemon's memory; use another device",
				 device->name);
	return result < 0 ? device_error(error, device, result, "open") : 0;
}

static int open_port(struct ibv_device *adapter, uint8_t port, uint8_t *port_count,
		     struct error *error)
{
	list_for_each(struct device, known, &devices, link)
		if (known->verbs && known->verbs->device == adapter && known->port == port) {
			*port_count = known->port_count;
			return 0;
		}

	struct device *device = calloc(1, sizeof(*device));
	if (!device)
		return error_no_memory(error);
	adapter_port_name(adapter, port, device->name);
	device->port = port;
	device->ops = &adapter_ops;
	device->cm = &rdma_cm_ops;
	errno = 0;
	device->verbs = ibv_open_device(adapter);

	int result = device->verbs ? describe(device, adapter, port_count) : verbs_null_result();
	result = check_usable(device, result, adapter, error);
	if (result < 0)
		device->ops->close(device);
	else
		list_append(&devices, &device->link);
	return result;
}

static int open_all(struct ibv_device **adapters, struct error *error)
{
	int result = error_set(error, RBK_E_NO_DEVICE, "device",
			       "this machine has no RDMA device, or ibverbs-providers is not "
			       "installed; " SOFT_ROCE_REMEDY);

	for (; *adapters; adapters++)
		for (uint8_t port = 0, port_count = 1; port < port_count; port++)
			if (open_port(*adapters, port + 1, &port_count, error) < 0) {
				log_warning("%s", error->message);
				result = error_result(error);
			}
	return list_empty(&devices) ? result : 0;
}

static int open_named(struct ibv_device **adapters, const char *name, struct error *error)
{
	size_t length = strcspn(name, ":");
	unsigned long port = 1;
	char present[256] = "";
	char *end = "";
	uint8_t port_count;

	if (name[length])
		port = strtoul(name + length + 1, &end, 10);
	for (; *adapters; adapters++) {
		const char *found = (*adapters)->name;

		if (strlen(found) == length && strncmp(found, name, length) == 0 && !*end && port &&
		    port <= UINT8_MAX)
			return open_port(*adapters, (uint8_t)port, &port_count, error);
		text_append(present, sizeof(present), ", ", found);
	}
	return error_set(
		error, RBK_E_NO_DEVICE, "device",
		"there is no RDMA device \"%.80s\" (this machine has %s); " SOFT_ROCE_REMEDY, name,
		*present ? present : "none");
}

int adapters_prepare(void)
{
	/* The provider reads this as it creates each QP. See can_be_relayed(). */
	return setenv("MLX5_SCATTER_TO_CQE", "0", 1) < 0 ? -errno : 0;
}

const struct backend *adapters_direct_backend(size_t index)
{
	return index < ARRAY_SIZE(direct_backends) ? direct_backends[index] : NULL;
}

int adapters_open(const char *name, struct error *error)
{
	struct ibv_device **adapters = ibv_get_device_list(NULL);

	if (!adapters && name)
		return error_set(error, RBK_E_NO_DEVICE, "device",
				 "there is no RDMA device \"%.80s\", as the kernel's RDMA modules "
				 "are not loaded (%s); " SOFT_ROCE_REMEDY,
				 name, strerror(errno));
	if (!adapters)
		return error_set(error, RBK_E_NO_DEVICE, "device",
				 "no RDMA device can be used, as the kernel's RDMA modules are not "
				 "loaded (%s); " SOFT_ROCE_REMEDY,
				 strerror(errno));

	int result = name ? open_named(adapters, name, error) : open_all(adapters, error);
	ibv_free_device_list(adapters);
	return result;
}
