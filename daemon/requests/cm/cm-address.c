/* The commands that bind an rdma_cm id, find its peer, and join it to multicast groups. */
#include "daemon/base/loop.h"
#include "daemon/queue/gid-rules.h"
#include "daemon/queue/peer-rules.h"
#include "daemon/requests/cm/cm-command.h"
#include "proto/cm.h"

#define DEFAULT_TIMEOUT_MS 10000
#define GROUPS_MAX 1024 /* of one id */

static uint32_t timeout_of(const Rbk__CmCommand *command)
{
	return command->timeout_ms ? MIN(command->timeout_ms, RESOLVE_TIMEOUT_MAX_MS)
				   : DEFAULT_TIMEOUT_MS;
}

/* A port that is held cannot be listened on by others, so listen-ports limits this too. */
int cm_command_bind(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	const struct domain *domain = call->session->domain;
	struct session_device *device;
	union netaddr address;

	if (netaddr_from_wire(&address, command->address, &call->error) < 0 ||
	    (netaddr_port(&address) && policy_check_port(&domain->policy, domain->name,
							 netaddr_port(&address), &call->error) < 0))
		return error_result(&call->error);

	int result = routing_obtain_owner(call, "", &address, &device);
	return result ? result : session_cm_bind(cm, device, &address, &call->error);
}

/* A group is held to the same rule as when a QP is attached to it, or sends to it. */
static int check_peer(struct call *call, const struct device *device, const union netaddr *peer)
{
	struct in6_addr address = netaddr_to_ipv6(peer);
	union ibv_gid gid;

	if (!netaddr_is_multicast(peer))
		return peer_check_target(call->session, device, peer, &call->error);
	memcpy(&gid, &address, sizeof(gid));
	return peer_check_destination(call->session, device, &gid, &call->error);
}

static int obtain_device(struct call *call, const struct cm_target *target,
			 struct session_device **device)
{
	const union netaddr *source = &target->source;
	struct route_choice choice;

	if (source->any.sa_family && !netaddr_means_this_host(source))
		return routing_obtain_owner(call, "", source, device);
	if (cm_target_is_group(target))
		return session_device_obtain(call, "", device);
	if (routing_choose(&choice, call->session, &target->peer, &call->error) < 0)
		return error_result(&call->error);
	return session_device_obtain(call, session_device_name(call->session, choice.device),
				     device);
}

int cm_command_resolve(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	struct domain *domain = call->session->domain;
	struct cm_workers workers = { &domain->path_queue, &domain->tcp_queue, &cm->serial_queue };
	struct cm_target target = { .source = cm->local,
				    .flags = cm->flags,
				    .timeout_ms = timeout_of(command) };
	struct session_device *own;
	struct cm_id *id;

	if (netaddr_from_wire(&target.peer, command->address, &call->error) < 0)
		return error_result(&call->error);
	if (cm->state == RBK_CM_NEW && command->source) {
		if (netaddr_from_wire(&target.source, command->source, &call->error) < 0)
			return error_result(&call->error);
		if (netaddr_port(&target.source))
			return error_set(&call->error, RBK_E_BAD_ADDRESS, "source",
					 "the source has a port; bind the id to it first");
	}

	int result = obtain_device(call, &target, &own);
	if (result)
		return result;

	struct device *device = own->context->dev.device;
	if (check_peer(call, device, &target.peer) < 0 ||
	    session_cm_limit_time(cm, target.timeout_ms, &call->error) < 0)
		return error_result(&call->error);
	if (cm->state == RBK_CM_BOUND)
		session_cm_unbind(cm);
	if (device->cm->resolve(device, &target, &workers, &id, &call->error) < 0) {
		loop_cancel(&cm->timer);
		return cm->state == RBK_CM_BOUND ? cm_command_give_up(call, cm)
						 : error_result(&call->error);
	}
	cm->target = target.peer;
	session_cm_take(cm, own, id);
	session_cm_enter(cm, RBK_CM_RESOLVING);
	return 0;
}

int cm_command_resolve_route(struct call *call, struct session_cm *cm,
			     const Rbk__CmCommand *command)
{
	struct cm_id *id = cm->cm_id;
	struct conn_options options;

	if (cm->group_count || netaddr_is_multicast(&cm->target))
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "id",
				 "the rdma_cm id is for multicast, and cannot connect; join the "
				 "group, or connect with another id");
	if (conn_options_from_wire(&options, command->tuning, id->device, &call->error) < 0 ||
	    session_cm_limit_time(cm, timeout_of(command), &call->error) < 0)
		return error_result(&call->error);

	bool sets_timeout = command->tuning && command->tuning->ack_timeout;
	int result = id->ops->resolve_route(
		id,
		&(struct cm_route_options){ timeout_of(command), options.traffic_class,
					    sets_timeout ? options.ack_timeout : OPTION_UNSET });
	if (result < 0) {
		loop_cancel(&cm->timer);
		return device_error(&call->error, id->device, result, "find a route");
	}
	session_cm_enter(cm, RBK_CM_ROUTING);
	return 0;
}

static struct cm_group *find_group(struct session_cm *cm, const union netaddr *address)
{
	list_for_each(struct cm_group, group, &cm->groups, link)
		if (netaddr_same_host(&group->address, address))
			return group;
	return NULL;
}

static int check_join(struct call *call, struct session_cm *cm, const union netaddr *address)
{
	if (!session_cm_is_datagram(cm) || !session_cm_is_on_device(cm))
		return error_set(&call->error, RBK_E_INVALID_ARGUMENT, "id",
				 "only a datagram id that is on a device can join a group; make "
				 "one with RBK_CM_DATAGRAM, and resolve the group's address");
	if (!netaddr_is_multicast(address))
		return error_set(&call->error, RBK_E_BAD_ADDRESS, "group",
				 "%s is not a multicast address",
				 netaddr_format_host(address).text);
	if (find_group(cm, address))
		return error_set(&call->error, RBK_E_PORT_IN_USE, "group",
				 "the rdma_cm id has joined %s already; leave it first",
				 netaddr_format_host(address).text);
	if (cm->group_count >= GROUPS_MAX)
		return error_limit(
			&call->error, RBK_E_DEVICE_LIMIT, "group", GROUPS_MAX + 1, GROUPS_MAX,
			"an rdma_cm id can be in %d groups; join with another", GROUPS_MAX);
	return check_peer(call, cm->cm_id->device, address);
}

int cm_command_join(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	struct cm_event joined = { .type = CM_JOINED };
	union netaddr address;

	if (netaddr_from_wire(&address, command->address, &call->error) < 0 ||
	    check_join(call, cm, &address) < 0)
		return error_result(&call->error);

	struct cm_group *group = NEW_CHARGED(struct cm_group, call->session->domain,
					     COST([RESOURCE_CM_IDS] = 1), &call->error);
	if (!group)
		return error_result(&call->error);
	group->address = address;
	joined.group = &group->address;

	int result = cm->cm_id->ops->join(cm->cm_id, &group->address, command->send_only, &joined);
	if (result < 0 && result != -EINPROGRESS) {
		charge_refund(&group->charge);
		free(group);
		return device_error(&call->error, cm->cm_id->device, result,
				    "join a multicast group");
	}
	list_append(&cm->groups, &group->link);
	cm->group_count++;
	if (result == 0)
		session_cm_handle(cm, &joined);
	session_cm_enter(cm, cm->state);
	return 0;
}

int cm_command_leave(struct call *call, struct session_cm *cm, const Rbk__CmCommand *command)
{
	union netaddr address;

	if (netaddr_from_wire(&address, command->address, &call->error) < 0)
		return error_result(&call->error);

	struct cm_group *group = find_group(cm, &address);
	if (!group)
		return error_set(&call->error, RBK_E_BAD_ADDRESS, "group",
				 "the rdma_cm id has not joined %s; give a group that it has",
				 netaddr_format_host(&address).text);
	session_cm_leave(cm, group);
	session_cm_enter(cm, cm->state);
	return 0;
}
