#include "lib/device/device.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/core/reply.h"
#include "lib/queue/datapath.h"

int device_check_name(const char *name, struct error *error)
{
	if (name && strlen(name) >= RBK_DEVICE_NAME_SIZE)
		return error_limit(error, RBK_E_NO_DEVICE, "device", strlen(name),
				   RBK_DEVICE_NAME_SIZE - 1,
				   "no device has a name as long as \"%.80s\"", name);
	return 0;
}

static struct device *find(struct rbk_session *session, const char *name)
{
	struct device *device = session->devices;

	if (!*name)
		return session->default_device;
	while (device && strcmp(device->info.name, name) != 0)
		device = device->next;
	return device;
}

static struct device *find_or_add(struct rbk_session *session, const char *name,
				  struct error *error)
{
	if (!*name || strlen(name) >= RBK_DEVICE_NAME_SIZE) {
		reply_malformed(error, "names no device");
		return NULL;
	}

	struct device *device = find(session, name);
	if (device)
		return device;
	device = calloc(1, sizeof(*device));
	if (!device) {
		error_no_memory(error);
		return NULL;
	}
	copy_string(device->info.name, sizeof(device->info.name), name);
	snprintf(device->verbs_device.name, sizeof(device->verbs_device.name), "%.*s",
		 (int)strcspn(name, ":"), name);
	device->verbs_device.node_type = IBV_NODE_CA;
	device->context.device = &device->verbs_device;
	device->context.cmd_fd = device->context.async_fd = device->fd = -1;
	device->context.num_comp_vectors = 1;
	datapath_fill_ops(&device->context.ops, NULL);
	device->pd.verbs.context = &device->context;
	device->pd.device = device;
	device->session = session;
	pthread_mutex_init(&device->qps_lock, NULL);
	LL_PREPEND(session->devices, device);
	return device;
}

static void describe(struct device *device, const Rbk__Device *wire)
{
	struct rbk_device_info *info = &device->info;

	copy_string(info->address, sizeof(info->address), wire->address);
	info->datapath = (enum rbk_datapath)wire->datapath;
	info->port = wire->port;
	info->transport = (enum rbk_transport)wire->transport;
	info->access = wire->limits->access;
	info->max_queue_depth = wire->limits->max_queue_depth;
	info->max_sge = wire->limits->max_sge;
	info->max_inline = wire->limits->max_inline;
	info->max_cq_entries = wire->limits->max_cq_entries;
	info->max_read_depth = wire->limits->max_read_depth;
	info->max_region_length = wire->limits->max_region_length;
	info->max_message_length = wire->limits->max_message_length;
	info->gid_count = wire->limits->gid_count;
	info->pkey_count = wire->limits->pkey_count;

	copy_string(device->backend, sizeof(device->backend), wire->backend);
	device->datapath = datapath_find(wire->backend);
	datapath_fill_ops(&device->context.ops, device->datapath);
}

/* A context's fd gives power over the whole domain, so it is kept only by a driver that needs it.
 */
static int open_datapath(struct device *device, const Rbk__Device *wire, int *fd,
			 struct error *error)
{
	describe(device, wire);

	const struct driver *driver = device->datapath ? device->datapath->driver : NULL;
	if (!driver || !driver->map_doorbells)
		device->fd = take_fd(fd);
	else if (driver->map_doorbells(&device->doorbells, wire, *fd, error) < 0)
		return error_result(error);
	device->is_open = true;
	return 0;
}

/* The fd keeps its number, which threads that post use without a lock. */
static int renew_doorbell(struct device *device, const Rbk__Device *wire, int fd,
			  struct error *error)
{
	if (strcmp(wire->backend, device->backend) != 0)
		return error_set(
			error, RBK_E_UNSUPPORTED, "device",
			"since the daemon's restart %s has another data path; open a new session",
			device->info.name);
	if (dup3(fd, device->fd, O_CLOEXEC) < 0)
		return error_system(error, errno, "replace the relay's doorbell");
	device->stale = false;
	return 0;
}

static int take_device(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	if (!reply->device->limits)
		return reply_malformed(&call->error, "lacks the device's limits");

	struct device *device = find_or_add(call->session, reply->device->name, &call->error);
	if (!device)
		return -call->error.errnum;
	if (!device->is_open && open_datapath(device, reply->device, &fds->fd[0], &call->error) < 0)
		return -call->error.errnum;
	if (device->stale && renew_doorbell(device, reply->device, fds->fd[0], &call->error) < 0)
		return -call->error.errnum;
	*(struct device **)call->data = device;
	return 0;
}

static struct call open_call(struct rbk_session *session, struct device **opened)
{
	return (struct call){
		.session = session,
		.expect = RBK__REPLY__BODY_DEVICE,
		.expect_fds = 1,
		.on_reply = take_device,
		.data = opened,
	};
}

struct opening {
	struct call call;
	struct device *asked;
	struct device *opened;
};

static void end_opening(struct call *call)
{
	struct opening *opening = container_of(call, struct opening, call);

	opening->asked->opening = false;
	free(opening);
}

/* A failure goes untold: regions work regardless, and device_open() tries again for queues. */
static void start_opening(struct rbk_session *session, struct device *device)
{
	struct opening *opening = calloc(1, sizeof(*opening));
	Rbk__OpenDevice open = RBK__OPEN_DEVICE__INIT;

	if (!opening)
		return;
	opening->asked = device;
	opening->call = open_call(session, &opening->opened);
	opening->call.on_done = end_opening;
	open.device = device->info.name;
	device->opening = true;
	if (transport_submit(&opening->call, REQUEST(OPEN_DEVICE, open_device, &open)) < 0)
		end_opening(&opening->call);
}

struct device *device_get(struct rbk_session *session, const char *name, struct error *error)
{
	struct device *device = find_or_add(session, name, error);

	if (device && !device->is_open && !device->opening)
		start_opening(session, device);
	return device;
}

static bool is_settled(const void *device)
{
	return !((const struct device *)device)->opening;
}

bool device_await(struct rbk_session *session, const struct device *device)
{
	return transport_wait(session, is_settled, device, session_deadline(session)) == 0;
}

struct device *device_open(struct rbk_session *session, const char *name, struct error *error)
{
	Rbk__OpenDevice open = RBK__OPEN_DEVICE__INIT;

	if (device_check_name(name, error) < 0)
		return NULL;
	open.device = api_text(name);

	struct device *device = find(session, open.device);
	if (device && device_await(session, device) && device->is_open && !device->stale)
		return device;

	struct call call = open_call(session, &device);
	if (transport_call(&call, REQUEST(OPEN_DEVICE, open_device, &open), error) < 0)
		return NULL;
	if (!*open.device)
		session->default_device = device;
	return device;
}

void device_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	unsigned int type = wire->kind - RBK__EVENT__KIND__PORT_DOWN;
	struct device *device = *wire->device ? find(session, wire->device) : NULL;
	struct event *event = device ? event_new(RBK_EVENT_PORT_DOWN + type, NULL) : NULL;

	if (!event)
		return;
	if (wire->kind != RBK__EVENT__KIND__DEVICE_REMOVED)
		copy_string(device->info.address, sizeof(device->info.address), wire->address);
	copy_string(event->device, sizeof(event->device), device->info.name);
	event->public.device = event->device;
	device->news[type].session = session;
	events_drop(&device->news[type]);
	events_push(session, event, &device->news[type]);
}

void devices_free(struct rbk_session *session)
{
	while (session->devices) {
		struct device *device = session->devices;

		session->devices = device->next;
		for (size_t type = 0; type < DEVICE_EVENT_TYPES; type++)
			if (device->news[type].events)
				events_drop(&device->news[type]);
		close_fd(&device->fd);
		if (device->doorbells.start)
			munmap(device->doorbells.start, device->doorbells.size);
		free(device);
	}
}

static int query(struct rbk_session *handle, const char *name, struct rbk_device_info *info,
		 struct error *error)
{
	ENTERED struct rbk_session *session = session_enter(handle, OBJECT_SESSION, error);

	if (!session)
		return -error->errnum;
	if (session->transport.lost)
		return transport_lost_error(&session->transport, error);

	struct device *device = device_open(session, name, error);
	if (!device)
		return -error->errnum;
	return api_write_info(info, &device->info, sizeof(device->info), error);
}

int rbk_device_query(struct rbk_session *session, const char *device, struct rbk_device_info *info)
{
	struct error error;

	return api_result(__func__, query(session, device, info, &error), &error);
}
