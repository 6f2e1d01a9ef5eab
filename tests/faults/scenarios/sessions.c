/* Opening and ending sessions, and the requests that only ask. */
#include <grp.h>
#include <pwd.h>

#include "tests/faults/sweep.h"
#include "tests/support/broker.h"
#include "tests/support/cgroup.h"

#define POD_UID "0123456789abcdef0123456789abcdef"
#define POD_CGROUP "/kubepods/pod" POD_UID

static void say_hello(struct trial *trial)
{
	trial->reply = party_greet(&trial->client, trial_socket(trial, WIRE_BROKER_SOCKET), NULL);
}

static void is_in_own_domain(struct trial *trial)
{
	const struct passwd *user = getpwuid(getuid());

	assert_string_equal(trial->reply->welcome->domain,
			    user ? user->pw_name : format("%u", getuid()));
}

static void say_hello_as_member(struct trial *trial)
{
	assert_sys(setgroups(1, &(gid_t){ STAFF_GID }));
	say_hello(trial);
	assert_sys(setgroups(0, NULL));
}

static void is_in_staff(struct trial *trial)
{
	assert_string_equal(trial->reply->welcome->domain, "staff");
}

static void say_hello_for_user(struct trial *trial)
{
	trial->reply = party_greet(&trial->admin, trial_socket(trial, WIRE_CONTROL_SOCKET), "root");
}

static void is_in_root(struct trial *trial)
{
	assert_string_equal(trial->reply->welcome->domain, "root");
}

static void with_one_of_each(struct trial *trial)
{
	with_window(trial);
	with_cq(trial);
	ask_for_qp(trial);
	if (device_has(IBV_ACCESS_MW_BIND))
		ASK(&trial->client, ALLOC_MW, alloc_mw,
		    MESSAGE(AllocMw, alloc_mw, .type = IBV_MW_TYPE_1));
	ASK(&trial->client, LISTEN, listen,
	    MESSAGE(Listen, listen, .address = MESSAGE(Address, address)));
}

/* The session ends even if the device keeps one of its objects. */
static void say_goodbye(struct trial *trial)
{
	if (ASK(&trial->client, GOODBYE, goodbye, EMPTY) || device_has_refused(trial))
		party_close(&trial->client);
}

static void hang_up(struct trial *trial)
{
	party_close(&trial->client);
}

static void ping(struct trial *trial)
{
	ASK(&trial->client, PING, ping, EMPTY);
}

static void cancel(struct trial *trial)
{
	ASK(&trial->client, CANCEL, cancel, TARGET(1));
}

static void open_device(struct trial *trial)
{
	trial->reply =
		ASK(&trial->client, OPEN_DEVICE, open_device, MESSAGE(OpenDevice, open_device));
	if (trial->reply)
		assert_int_equal(trial->client.raw->fds.count, 1);
}

static void device_has_its_address(struct trial *trial)
{
	assert_string_not_equal(trial->reply->device->address, "");
}

static void query_gid(struct trial *trial)
{
	trial->reply = ASK(&trial->client, QUERY_GID, query_gid, MESSAGE(TableEntry, table_entry));
}

static void has_a_gid(struct trial *trial)
{
	assert_false(is_zero(trial->reply->gid->gid.data, trial->reply->gid->gid.len));
}

static void query_pkey(struct trial *trial)
{
	trial->reply =
		ASK(&trial->client, QUERY_PKEY, query_pkey, MESSAGE(TableEntry, table_entry));
}

static void has_a_pkey(struct trial *trial)
{
	assert_int_not_equal(trial->reply->pkey->pkey, 0);
}

static void list_devices(struct trial *trial)
{
	trial->reply = ASK(&trial->client, LIST_DEVICES, list_devices, EMPTY);
}

static void has_a_device(struct trial *trial)
{
	assert_int_not_equal(trial->reply->device_list->n_devices, 0);
}

static void query_device(struct trial *trial)
{
	trial->reply =
		ASK(&trial->client, QUERY_DEVICE, query_device, MESSAGE(OpenDevice, open_device));
}

static void allows_qps(struct trial *trial)
{
	assert_int_not_equal(trial->reply->device_attributes->max_qp, 0);
}

static void query_port(struct trial *trial)
{
	trial->reply =
		ASK(&trial->client, QUERY_PORT, query_port, MESSAGE(OpenDevice, open_device));
}

static void port_is_active(struct trial *trial)
{
	assert_int_equal(trial->reply->port_attributes->state, IBV_PORT_ACTIVE);
}

static void query_gids(struct trial *trial)
{
	trial->reply =
		ASK(&trial->client, QUERY_GIDS, query_gids, MESSAGE(OpenDevice, open_device));
}

static void has_gids(struct trial *trial)
{
	assert_int_not_equal(trial->reply->gid_table->n_gids, 0);
}

static void watch(struct trial *trial)
{
	ASK(&trial->client, WATCH, watch, EMPTY);
}

static void sees_activity(struct trial *trial)
{
	with_region(trial);
	assert_string_equal(expect_wire_event(&trial->client, ACTIVITY)->activity->kind,
			    "region-created");
}

static void say_hello_as_monitor(struct trial *trial)
{
	party_greet(&trial->admin, trial_socket(trial, WIRE_MONITOR_SOCKET), NULL);
}

static void may_only_look(struct trial *trial)
{
	party_expect_refusal(&trial->admin, REQUEST(RELOAD, reload, EMPTY), RBK_E_PERMISSION);
}

static void with_monitor(struct trial *trial)
{
	with_every_kind(trial);
	say_hello_as_monitor(trial);
}

static void list_each_kind(struct trial *trial)
{
	const ProtobufCEnumDescriptor *kinds = &rbk__list__kind__descriptor;

	for (size_t i = 1; i < kinds->n_values; i++)
		if (!list_objects(&trial->admin, kinds->values[i].value))
			return;
}

static void kill_keeper(struct trial *trial)
{
	signal_and_await(trial->subject->keeper, SIGKILL);
}

/* The census then compares what the new one holds. */
static void has_new_keeper(struct trial *trial)
{
	pid_t former = trial->subject->keeper;

	wait_until((trial->subject->keeper = await_keeper(trial->subject->broker->daemon)) !=
		   former);
}

const struct scenario session_scenarios[] = {
	{ "hello", KIND(HELLO), NULL, say_hello, is_in_own_domain, ADMITS },
	{ "hello by group", KIND(HELLO), NULL, say_hello_as_member, is_in_staff, ADMITS | AS_ROOT },
	{ "hello for a user", KIND(HELLO), NULL, say_hello_for_user, is_in_root, ADMITS },
	{ "goodbye", KIND(GOODBYE), with_one_of_each, say_goodbye },
	{ "hanging up", .kind = 0, with_one_of_each, hang_up, NULL, ON_DEVICE },
	{ "ping", KIND(PING), with_session, ping },
	{ "cancel", KIND(CANCEL), with_session, cancel },
	{ "open_device", KIND(OPEN_DEVICE), with_session, open_device, device_has_its_address,
	  ON_DEVICE },
	{ "query_gid", KIND(QUERY_GID), with_session, query_gid, has_a_gid, ON_DEVICE },
	{ "query_pkey", KIND(QUERY_PKEY), with_session, query_pkey, has_a_pkey,
	  ON_DEVICE | NOT_IWARP },
	{ "list_devices", KIND(LIST_DEVICES), with_session, list_devices, has_a_device },
	{ "query_device", KIND(QUERY_DEVICE), with_device, query_device, allows_qps },
	{ "query_port", KIND(QUERY_PORT), with_device, query_port, port_is_active, ON_DEVICE },
	{ "query_gids", KIND(QUERY_GIDS), with_device, query_gids, has_gids, ON_DEVICE },
	{ "watch", KIND(WATCH), with_session, watch, sees_activity },
	{ "hanging up with every kind", .kind = 0, with_every_kind, hang_up, NULL, FULL_ONLY },
	{ "hello from a monitor", KIND(HELLO), NULL, say_hello_as_monitor, may_only_look,
	  ADMITS | FULL_ONLY },
	{ "list as a monitor", KIND(LIST), with_monitor, list_each_kind, NULL, FULL_ONLY },
	{ "losing the keeper", .kind = 0, with_region, kill_keeper, has_new_keeper,
	  HURRIED | FULL_ONLY },
	{ NULL },
};

static void with_pod(struct trial *trial)
{
	const char *socket = scratch_path("pods.sock");

	if (!file_exists(socket)) {
		broker_configure(trial->subject->broker, format("[pods]\nsocket = %s\n", socket));
		with_admin(trial);
		ASK(&trial->admin, RELOAD, reload, EMPTY);
		party_close(&trial->admin);
	}
	enter_cgroup(make_cgroup(POD_CGROUP));
}

static void say_hello_as_pod(struct trial *trial)
{
	trial->reply = party_greet(&trial->client, scratch_path("pods.sock"), NULL);
}

static void is_in_pods_domain(struct trial *trial)
{
	assert_string_equal(trial->reply->welcome->domain, "pod-" POD_UID);
}

static void delete_pod(struct trial *trial)
{
	enter_cgroup("/");
	remove_cgroup(POD_CGROUP);
	wait_until(!find_fds(trial->subject->broker->daemon->process->pid, "anon_inode:inotify",
			     NULL));
}

const struct scenario pod_scenarios[] = {
	{ "hello from a pod", KIND(HELLO), with_pod, say_hello_as_pod, is_in_pods_domain,
	  ADMITS | EVERY_CALL, delete_pod },
	{ NULL },
};
