#include "client/transfer/export.h"

#include <string.h>

#include "client/cli/report.h"
#include "client/transfer/file.h"
#include "proto/access.h"

/* The daemon's timers run on a coarser clock than ours. */
#define CLOCK_SLACK_MS 100

/* It ends with the session, or when the first one's lifetime does. */
static int make_window(struct export *export, struct export_device *device)
{
	const struct invocation *call = export->call;
	struct rbk_window_opts opts = RBK_INIT(rbk_window_opts, .pd = device->pd);
	uint64_t access = option_or(call, OPTION_ACCESS, export->region.access & ACCESS_REMOTE);
	uint64_t lifetime_ms = call->number[OPTION_TTL];
	uint64_t now_ms = monotonic_ms();

	if (!export->began_ms)
		export->began_ms = now_ms;
	if (lifetime_ms)
		opts.lifetime_ms = lifetime_ms - MIN(now_ms - export->began_ms, lifetime_ms - 1);
	return rbk_window_create(device->mr, call->number[OPTION_OFFSET],
				 option_or(call, OPTION_LENGTH, RBK_TO_END), (uint32_t)access,
				 &opts, &device->window);
}

static int make_pds(struct export *export, struct export_device *device)
{
	struct rbk_pd_opts opts = RBK_INIT(rbk_pd_opts, .device = device->name);

	if (!device->pd && rbk_pd_create(export->session, &opts, &device->pd) < 0)
		return -1;
	if (!export->is_window)
		device->region_pd = device->pd;
	return device->region_pd ? 0 : rbk_pd_create(export->session, &opts, &device->region_pd);
}

/* Makes what the device lacks: it is new, or a failure or the daemon's restart has left it so. */
static int make_missing(struct export *export, struct export_device *device)
{
	struct rbk_cq_opts opts = RBK_INIT(rbk_cq_opts, .device = device->name);

	if (make_pds(export, device) < 0 ||
	    (!device->mr &&
	     rbk_pd_register(device->region_pd, export->devices[0].mr, &device->mr) < 0))
		return -1;
	if (export->is_window && !device->window && make_window(export, device) < 0)
		return -1;
	return device->cq ? 0 : rbk_cq_create(export->session, 1, &opts, &device->cq);
}

int export_open(struct export *export, const struct invocation *call, struct rbk_session *session)
{
	struct rbk_region_opts opts = RBK_INIT(rbk_region_opts, .flags = RBK_REGION_READ_ONLY,
					       .owner = call->option[OPTION_OWNER]);
	struct export_device *first = &export->devices[0];

	*export = (struct export){ call, session, RBK_INIT(rbk_region_info), .device_count = 1 };
	for (unsigned int id = 0; id < OPTION_COUNT; id++)
		if (call->option[id] && WINDOW_OPTIONS & OPTION_BIT(id))
			export->is_window = true;
	if (make_pds(export, first) < 0)
		return -1;
	opts.pd = first->region_pd;
	if (rbk_region_open(session, call->operand[0], &opts, &first->mr) < 0 ||
	    rbk_region_query(first->mr, &export->region) < 0)
		return -1;
	copy_string(first->name, sizeof(first->name), export->region.device);
	return make_missing(export, first);
}

struct export_device *export_on_device(struct export *export, const char *name, struct error *error)
{
	size_t i = 0;

	while (i < export->device_count && strcmp(export->devices[i].name, name) != 0)
		i++;
	if (i == DEVICES_MAX) {
		error_set(error, RBK_E_UNSUPPORTED, NULL,
			  "the region is already served through %zu devices", i);
		return NULL;
	}
	if (i == export->device_count)
		copy_string(export->devices[export->device_count++].name, RBK_DEVICE_NAME_SIZE,
			    name);
	if (make_missing(export, &export->devices[i]) == 0)
		return &export->devices[i];
	api_last_failure(error);
	return NULL;
}

int export_describe(const struct export_device *device, struct rbk_descriptor *descriptor)
{
	return device->window ? rbk_window_describe(device->window, descriptor)
			      : rbk_region_describe(device->mr, descriptor);
}

void export_drop_cq(struct export *export, struct ibv_cq *cq)
{
	for (size_t i = 0; i < export->device_count; i++)
		if (export->devices[i].cq == cq)
			export->devices[i].cq = NULL;
	if (rbk_cq_destroy(cq) < 0)
		report(ERROR_FORMAT, ERROR_WORDS(rbk_last_error()));
}

bool export_has_expired(const struct export *export)
{
	uint64_t lifetime_ms = export->call->number[OPTION_TTL];

	return lifetime_ms && monotonic_ms() - export->began_ms + CLOCK_SLACK_MS >= lifetime_ms;
}
