/* Listings, and the requests of the control socket. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "tests/faults/sweep.h"

static void get_status(struct trial *trial)
{
	trial->reply = ASK(&trial->admin, GET_STATUS, get_status, EMPTY);
}

static void status_lists_the_device(struct trial *trial)
{
	assert_int_equal(trial->reply->status->n_devices, 1);
	assert_string_equal(trial->reply->status->devices[0]->name, test_device());
}

static void with_objects_and_admin(struct trial *trial)
{
	with_window(trial);
	with_cq(trial);
	trial->qp = ask_for_qp(trial)->qp->id;
	with_admin(trial);
}

static void list_qps(struct trial *trial)
{
	const Rbk__Listing *listing = list_objects(&trial->admin, RBK__LIST__KIND__QPS);

	if (listing) {
		assert_int_equal(listing->n_qps, 1);
		assert_true(listing->qps[0]->state == IBV_QPS_INIT ||
			    listing->qps[0]->state == IBV_QPS_UNKNOWN);
	}
}

static void list_clients(struct trial *trial)
{
	const Rbk__Listing *listing = list_objects(&trial->admin, RBK__LIST__KIND__CLIENTS);

	if (listing)
		assert_int_equal(listing->n_clients, 1);
}

/* This reply is too long for the buffer that most are packed in. */
static void list_domains(struct trial *trial)
{
	const Rbk__Listing *listing = list_objects(&trial->admin, RBK__LIST__KIND__DOMAINS);

	if (listing)
		assert_int_equal(listing->n_domains, 3);
}

static void with_region_and_admin(struct trial *trial)
{
	with_region(trial);
	/* So that the daemon knows the memfd to be read, and keeps no watch on the socket. */
	ASK(&trial->client, PING, ping, EMPTY);
	with_admin(trial);
}

static void revoke_region(struct trial *trial)
{
	ASK(&trial->admin, REVOKE, revoke, TARGET(trial->region->id));
}

static void holder_is_told(struct trial *trial)
{
	while (expect_wire_event(&trial->client, REGION_REVOKED)->object != trial->region->hold)
		continue;
}

static void revoke_window(struct trial *trial)
{
	ASK(&trial->admin, REVOKE, revoke, TARGET(trial->object));
}

static void window_has_ended(struct trial *trial)
{
	while (expect_wire_event(&trial->client, WINDOW_ENDED)->object != trial->object)
		continue;
}

static void revoke_qp(struct trial *trial)
{
	ASK(&trial->admin, REVOKE, revoke, TARGET(trial->qp));
}

static void qp_has_failed(struct trial *trial)
{
	while (expect_wire_event(&trial->client, QP_ERROR)->object != trial->qp)
		continue;
}

/* The session ends even if the device keeps one of its objects. */
static void dismiss_client(struct trial *trial, Rbk__Request *request)
{
	if (party_ask(&trial->admin, request, -1) || trial->admin.lost || device_has_refused(trial))
		party_close(&trial->client);
}

static void kick(struct trial *trial)
{
	dismiss_client(trial, REQUEST(KICK, kick, TARGET(trial->client.session)));
}

static void reload(struct trial *trial)
{
	ASK(&trial->admin, RELOAD, reload, EMPTY);
}

/* As a daemon that was killed leaves it. */
static void make_stale_socket(const char *path)
{
	CLEANUP(close_fd) int fd = assert_sys(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	copy_string(address.sun_path, sizeof(address.sun_path), path);
	unlink(path);
	assert_sys(bind(fd, (struct sockaddr *)&address, sizeof(address)));
}

static uint64_t limit_of(Rbk__Usage **usage, enum resource resource)
{
	return usage[resource]->limit;
}

static void with_new_config(struct trial *trial)
{
	with_admin(trial);
	get_status(trial);
	make_stale_socket(scratch_path("stale.sock"));
	broker_configure(trial->subject->broker,
			 format("[broker]\nreserve = 128K\n"
				"[domain guests]\nsocket = %s\nsocket-mode = 0660\n"
				"[domain staff]\ngroups = root\nsocket = %s\n"
				"[domain added]\nsocket = %s\n"
				"[user root]\nmax-qps = 7\n",
				scratch_path("guests.sock"), scratch_path("stale.sock"),
				scratch_path("added/broker.sock")));
}

static mode_t mode_of(const char *name)
{
	struct stat status;

	assert_sys(stat(scratch_path(name), &status));
	return status.st_mode & 0777;
}

static const Rbk__DomainInfo *find_domain(const Rbk__Listing *listing, const char *name)
{
	for (size_t i = 0; i < listing->n_domains; i++)
		if (strcmp(listing->domains[i]->name, name) == 0)
			return listing->domains[i];
	fail_test("the daemon has no domain %s", name);
}

static void new_config_is_in_force(struct trial *trial)
{
	const Rbk__Listing *listing = list_objects(&trial->admin, RBK__LIST__KIND__DOMAINS);
	const Rbk__Status *before = trial->reply->status;

	find_domain(listing, "added");
	assert_int_equal(limit_of(find_domain(listing, "root")->usage, RESOURCE_QPS), 7);
	assert_int_equal(mode_of("guests.sock"), 0660);
	assert_int_equal(mode_of("added"), 0755);
	party_greet(&trial->other, scratch_path("added/broker.sock"), NULL);
	/* The limits that follow from the machine. */
	get_status(trial);
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		assert_int_equal(limit_of(trial->reply->status->usage, resource),
				 limit_of(before->usage, resource));
}

static void reload_or_keep_old_config(struct trial *trial)
{
	if (!ASK(&trial->admin, RELOAD, reload, EMPTY) && !trial->admin.lost)
		assert_int_equal(mode_of("guests.sock"), 0600);
}

static void restore_config(struct trial *trial)
{
	broker_configure(trial->subject->broker, trial_config());
	with_admin(trial);
	reload(trial);
	rmdir(scratch_path("added"));
}

static void create_domain(struct trial *trial)
{
	char *settings[] = { "groups=root", "max-qps=7",
			     format("socket=%s", scratch_path("job/broker.sock")) };
	Rbk__CreateDomain request = RBK__CREATE_DOMAIN__INIT;

	request.name = "job";
	request.settings = settings;
	request.n_settings = ARRAY_SIZE(settings);
	ASK(&trial->admin, CREATE_DOMAIN, create_domain, &request);
}

static void domain_is_in_force(struct trial *trial)
{
	const Rbk__Listing *listing = list_objects(&trial->admin, RBK__LIST__KIND__DOMAINS);

	assert_int_equal(limit_of(find_domain(listing, "job")->usage, RESOURCE_QPS), 7);
	assert_int_equal(mode_of("job/broker.sock"), 0666);
}

static void destroy_domain(struct trial *trial)
{
	Rbk__DestroyDomain request = RBK__DESTROY_DOMAIN__INIT;

	request.name = "job";
	dismiss_client(trial, REQUEST(DESTROY_DOMAIN, destroy_domain, &request));
}

static void with_created_domain(struct trial *trial)
{
	with_admin(trial);
	create_domain(trial);
	party_greet(&trial->client, trial_socket(trial, WIRE_CONTROL_SOCKET), "job");
	with_region_and_admin(trial);
}

static bool has_job(struct trial *trial)
{
	const Rbk__Listing *listing = list_objects(&trial->admin, RBK__LIST__KIND__DOMAINS);

	for (size_t i = 0; i < listing->n_domains; i++)
		if (strcmp(listing->domains[i]->name, "job") == 0)
			return true;
	return false;
}

static void domain_is_gone(struct trial *trial)
{
	assert_false(has_job(trial));
}

static void remove_domain(struct trial *trial)
{
	with_admin(trial);
	if (has_job(trial))
		destroy_domain(trial);
	/* The failure may have been that of removing it. */
	unlink(scratch_path("job/broker.sock"));
	rmdir(scratch_path("job"));
}

const struct scenario admin_scenarios[] = {
	{ "get_status", KIND(GET_STATUS), with_admin, get_status, status_lists_the_device,
	  ON_DEVICE },
	{ "list QPs", KIND(LIST), with_objects_and_admin, list_qps, NULL, ON_DEVICE },
	{ "list clients", KIND(LIST), with_admin, list_clients },
	{ "list domains", KIND(LIST), with_admin, list_domains },
	{ "revoke a region", KIND(REVOKE), with_region_and_admin, revoke_region, holder_is_told },
	{ "revoke a window", KIND(REVOKE), with_objects_and_admin, revoke_window,
	  window_has_ended },
	{ "revoke a QP", KIND(REVOKE), with_objects_and_admin, revoke_qp, qp_has_failed },
	{ "kick", KIND(KICK), with_region_and_admin, kick },
	{ "reload", KIND(RELOAD), with_new_config, reload_or_keep_old_config,
	  new_config_is_in_force, HURRIED, restore_config },
	{ "create_domain", KIND(CREATE_DOMAIN), with_admin, create_domain, domain_is_in_force, 0,
	  remove_domain },
	{ "destroy_domain", KIND(DESTROY_DOMAIN), with_created_domain, destroy_domain,
	  domain_is_gone, 0, remove_domain },
	{ NULL },
};
