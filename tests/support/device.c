#include "tests/support/device.h"

#include <err.h>
#include <limits.h>
#include <string.h>
#include <sys/utsname.h>

#include "tests/support/check.h"
#include "tests/support/defer.h"
#include "tests/support/settings.h"

#define RXE_VENDOR_ID 0xffffff
#define SIW_VENDOR_ID 0x626d74

#define BASIC_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define TYPE_2_WINDOWS (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)
#define PAGED_OPERATIONS                                                                           \
	(IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ)

/* A software device's driver link is that of the network card under it. */
static void name_driver(struct device_traits *traits, const struct ibv_device *device,
			uint32_t vendor_id)
{
	char path[IBV_SYSFS_PATH_MAX + 32], target[PATH_MAX] = "";
	const char *name = "unknown";

	snprintf(path, sizeof(path), "%s/device/driver", device->ibdev_path);
	if (vendor_id == RXE_VENDOR_ID)
		name = "rxe";
	else if (vendor_id == SIW_VENDOR_ID)
		name = "siw";
	else if (readlink(path, target, sizeof(target) - 1) > 0)
		name = basename(target);
	snprintf(traits->driver, sizeof(traits->driver), "%.*s", (int)strcspn(name, "_."), name);
}

static bool takes_dmabufs(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);

	if (!pd)
		err(1, "cannot allocate a PD");

	bool takes = !ibv_reg_dmabuf_mr(pd, 0, 1, 0, -1, 0) && errno == EBADF;
	ibv_dealloc_pd(pd);
	return takes;
}

static void query(struct device_traits *traits, struct ibv_device *device)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr_ex attr = { 0 };

	if (!context || ibv_query_device_ex(context, NULL, &attr))
		err(1, "cannot query %s", device->name);
	name_driver(traits, device, attr.orig_attr.vendor_id);
	traits->is_iwarp = device->transport_type == IBV_TRANSPORT_IWARP;
	traits->has_type_2_windows = attr.orig_attr.device_cap_flags & TYPE_2_WINDOWS;
	traits->takes_dmabufs = !traits->is_iwarp && takes_dmabufs(context);
	traits->access = BASIC_ACCESS;
	if (attr.orig_attr.atomic_cap != IBV_ATOMIC_NONE)
		traits->access |= IBV_ACCESS_REMOTE_ATOMIC;
	if (attr.orig_attr.device_cap_flags & (IBV_DEVICE_MEM_WINDOW | TYPE_2_WINDOWS))
		traits->access |= IBV_ACCESS_MW_BIND;
	/* rxe claims it on newer kernels, and moves the wrong bytes. */
	if ((attr.odp_caps.per_transport_caps.rc_odp_caps & PAGED_OPERATIONS) == PAGED_OPERATIONS &&
	    attr.orig_attr.vendor_id != RXE_VENDOR_ID)
		traits->access |= IBV_ACCESS_ON_DEMAND;
	ibv_close_device(context);
}

/* `name` may end in ":PORT". A device that is missing has no traits, and the daemon will say so. */
static void find_and_query(struct device_traits *traits, const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	size_t length = strcspn(name, ":");

	if (!devices)
		return;
	for (struct ibv_device **device = devices; *device; device++)
		if (strlen((*device)->name) == length && !strncmp((*device)->name, name, length))
			query(traits, *device);
	ibv_free_device_list(devices);
}

const struct device_traits *device_traits(void)
{
	static const struct device_traits local = {
		.driver = "local",
		.has_type_2_windows = true,
		.access = BASIC_ACCESS | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND,
	};
	static struct device_traits traits;

	if (!strcmp(test_device(), "local"))
		return &local;
	if (!traits.access)
		find_and_query(&traits, test_device());
	return &traits;
}

struct ibv_context *open_stock_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	assert_non_null(list);
	for (struct ibv_device **device = list; *device; device++)
		if (!strcmp(ibv_get_device_name(*device), test_device()))
			context = ibv_open_device(*device);
	ibv_free_device_list(list);
	assert_non_null(context);
	return context;
}

bool device_has(uint32_t access)
{
	return !(access & ~device_traits()->access);
}

bool device_is_iwarp(void)
{
	return device_traits()->is_iwarp;
}

bool driver_is(const char *driver)
{
	return !strcmp(device_traits()->driver, driver);
}

bool device_tells_of_last_wqe(void)
{
	struct utsname system;

	assert_sys(uname(&system));
	return !driver_is("rxe") || strverscmp(system.release, "6.2") >= 0;
}

void require_access(uint32_t access)
{
	char text[RBK_ACCESS_STRING_SIZE];

	if (!device_has(access))
		test_not_applicable(
			format("the device has no %s",
			       rbk_access_format(access & ~device_traits()->access, text)));
}

void require_type_2_windows(void)
{
	if (!device_traits()->has_type_2_windows)
		test_not_applicable("the device has no memory windows of type 2");
}

void require_driver(const char *driver)
{
	if (!driver_is(driver))
		test_not_applicable(format("it is about the %s driver", driver));
}

void require_ib_transport(const char *feature)
{
	if (device_is_iwarp())
		test_not_applicable(format("iWARP has no %s", feature));
}

void require_qp_rights(void)
{
	require_ib_transport("reliable check of a QP's access flags");
}
