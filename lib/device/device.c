#include "lib/device/device.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/core/wait.h"

const struct object_type context_type = { .argument = "context", .noun = "context" };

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

struct device *device_named(struct rbk_session *session, const char *name)
{
	return *name ? find(session, name) : NULL;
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
	device->object = (struct object){ &device->context, &context_type, session,
					  .id = (uintptr_t)device };
	if (object_add(&device->object, error) < 0) {
		free(device);
		return NULL;
	}
	device->extended = *session->extended_slots;
	copy_string(device->info.name, sizeof(device->info.name), name);
	snprintf(device->verbs_device.name, sizeof(device->verbs_device.name), "%.*s",
		 (int)strcspn(name, ":"), name);
	device->verbs_device.node_type = IBV_NODE_CA;
	device->context.device = &device->verbs_device;
	device->context.cmd_fd = device->context.async_fd = device->fd = -1;
	device->context.num_comp_vectors = 1;
	device->context.ops = *session->verbs_ops;
	device->pd.verbs.context = &device->context;
	device->pd.device = device;
	device->session = session;
	if (pd_add_default(device, error) < 0) {
		object_remove(&device->object);
		free(device);
		return NULL;
	}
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
	info->features = wire->limits->features;
	info->max_srq_depth = wire->limits->max_srq_depth;
	info->max_srq_sge = wire->limits->max_srq_sge;
	device->context.num_comp_vectors = (int)MIN(MAX(wire->vectors, 1), INT_MAX);
	if (info->transport == RBK_TRANSPORT_IWARP) {
		device->verbs_device.node_type = IBV_NODE_RNIC;
		device->verbs_device.transport_type = IBV_TRANSPORT_IWARP;
	}
	copy_string(device->backend, sizeof(device->backend), wire->backend);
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
	return 0;
}

static int take_device(struct call *call, const Rbk__Reply *reply, struct wire_fds *fds)
{
	struct rbk_session *session = call->session;
	struct error *error = &call->error;

	if (!reply->device->limits)
		return reply_malformed(error, "lacks the device's limits");

	struct device *device = find_or_add(session, reply->device->name, error);
	if (!device)
		return error_result(error);
	if (device->state < DEVICE_OPEN) {
		describe(device, reply->device);
		if (session->open_datapath(device, reply->device, &fds->fd[0], error) < 0)
			return error_result(error);
		session->has_direct_device |= !device_is_relayed(device);
	}
	if (device->state == DEVICE_STALE &&
	    renew_doorbell(device, reply->device, fds->fd[0], error) < 0)
		return error_result(error);
	device->state = DEVICE_OPEN;
	if (call->data)
		*(struct device **)call->data = device;
	return 0;
}

static void end_opening(struct call *call, const Rbk__Reply *reply)
{
	struct device *device = container_of(call, struct device, opening);

	if (device->state == DEVICE_OPENING)
		device->state = DEVICE_CLOSED;
}

/* A failure is not reported: regions work regardless, and device_open() tries again for queues. */
struct device *device_get(struct rbk_session *session, const char *name, struct error *error)
{
	struct device *device = find_or_add(session, name, error);

	if (!device || device->state != DEVICE_CLOSED)
		return device;

	Rbk__OpenDevice *wire = MESSAGE(OpenDevice, open_device, .device = device->info.name);
	device->opening = *CALL(session, DEVICE, .expect_fds = 1, .on_reply = take_device,
				.on_done = end_opening);
	if (call_submit(&device->opening, REQUEST(OPEN_DEVICE, open_device, wire)) == 0)
		device->state = DEVICE_OPENING;
	return device;
}

static bool is_settled(const void *device)
{
	return ((const struct device *)device)->state != DEVICE_OPENING;
}

bool device_await(struct rbk_session *session, const struct device *device)
{
	return wait_for(session, is_settled, device, session_deadline(session)) == 0;
}

struct device *device_open(struct rbk_session *session, const char *name, struct error *error)
{
	Rbk__OpenDevice *wire = MESSAGE(OpenDevice, open_device, .device = api_text(name));

	if (device_check_name(name, error) < 0)
		return NULL;

	struct device *device = find(session, wire->device);
	if (device && device_await(session, device) && device->state == DEVICE_OPEN)
		return device;
	if (call_run(CALL(session, DEVICE, .expect_fds = 1, .on_reply = take_device,
			  .data = &device),
		     REQUEST(OPEN_DEVICE, open_device, wire), error) < 0)
		return NULL;
	if (!*wire->device)
		session->default_device = device;
	return device;
}

void device_report(struct device *device, enum rbk_event_type type, enum ibv_event_type as_verbs,
		   struct event **subject)
{
	struct event *event = event_make(&(struct rbk_event){
		.type = type, .async = ASYNC(as_verbs, port_num, (int)device->info.port) });

	if (!event)
		return;
	copy_string(event->device, sizeof(event->device), device->info.name);
	event->public.device = event->device;
	events_push(device->session, event, subject);
}

void device_take_event(struct rbk_session *session, const Rbk__Event *wire)
{
	static const enum ibv_event_type as_verbs[DEVICE_EVENT_TYPES] = { IBV_EVENT_PORT_ERR,
									  IBV_EVENT_PORT_ACTIVE,
									  IBV_EVENT_GID_CHANGE,
									  IBV_EVENT_DEVICE_FATAL };
	unsigned int index = wire->kind - RBK__EVENT__KIND__PORT_DOWN;
	struct device *device = device_named(session, wire->device);

	if (!device)
		return;
	if (wire->kind != RBK__EVENT__KIND__DEVICE_REMOVED)
		copy_string(device->info.address, sizeof(device->info.address), wire->address);
	events_drop(session, &device->events[index]);
	device_report(device, RBK_EVENT_PORT_DOWN + index, as_verbs[index], &device->events[index]);
}

void devices_take_restart(struct rbk_session *session)
{
	for (struct device *device = session->devices; device; device = device->next)
		if (device->state == DEVICE_OPEN && device_is_relayed(device))
			device->state = DEVICE_STALE;
}

/* The session's calls and events have ended already. */
void devices_free(struct rbk_session *session)
{
	while (session->devices) {
		struct device *device = session->devices;

		session->devices = device->next;
		object_remove(&device->pd.object);
		object_remove(&device->object);
		close_fd(&device->fd);
		if (device->doorbells.start)
			munmap(device->doorbells.start, device->doorbells.size);
		free(device);
	}
}
