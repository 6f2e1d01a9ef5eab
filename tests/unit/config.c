/* What a correct file means. */
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "proto/access.h"
#include "tests/unit/config-helpers.h"

static const struct policy *defaults(const char *line)
{
	char text[256];

	snprintf(text, sizeof(text), "[default]\n%s", line);
	return &load(text)->defaults;
}

TEST(an_empty_file_gives_the_counts_and_rights_of_the_manual)
{
	static const uint64_t counts[][3] = {
		{ RESOURCE_REGIONS, 524288, 131072 }, { RESOURCE_HOLDS, 1048576, 262144 },
		{ RESOURCE_WINDOWS, 262144, 65536 },  { RESOURCE_CQS, 131072, 32768 },
		{ RESOURCE_QPS, 65536, 16384 },	      { RESOURCE_LISTENERS, 4096, 1024 },
		{ RESOURCE_SESSIONS, 16384, 4096 },   { RESOURCE_SRQS, 16384, 4096 },
		{ RESOURCE_AHS, 1048576, 262144 },    { RESOURCE_MEMBERSHIPS, 16384, 4096 },
	};
	const struct config *config = load("");

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		assert_int_equal(config->host.limit[counts[i][0]], counts[i][1]);
		assert_int_equal(config->defaults.limit[counts[i][0]], counts[i][2]);
	}
	assert_int_equal(config->defaults.allow_access, ACCESS_RIGHTS | ACCESS_MODES);
	assert_int_equal(config->defaults.datapath, RBK_DATAPATH_AUTO);
	assert_string_equal(policy_format_devices(&config->defaults).text, "all");
	assert_string_equal(policy_format_ports(&config->defaults).text, "1024-65535");
}

/* Each is rounded down to a MiB. */
static void assert_share(uint64_t limit, uint64_t half_of_memory, unsigned sixteenths)
{
	uint64_t share = half_of_memory / 8 * sixteenths;

	assert_in_range(limit, share - MIB, share + 2 * MIB);
}

TEST(an_empty_file_gives_the_shares_of_the_machine_that_the_manual_states)
{
	FILE *setting = fopen("/proc/sys/vm/max_map_count", "re");
	char mappings[32];
	struct sysinfo machine;
	struct rlimit fds;

	assert_non_null(fgets(mappings, sizeof(mappings), setting));
	fclose(setting);
	assert_int_equal(sysinfo(&machine), 0);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &fds), 0);
	fds.rlim_cur = 1000;
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &fds), 0);

	const struct config *config = load("");
	const uint64_t *host = config->host.limit;
	const uint64_t *domain = config->defaults.limit;
	assert_int_equal(host[RESOURCE_FDS], 744);
	assert_int_equal(domain[RESOURCE_FDS], 372);
	assert_int_equal(host[RESOURCE_MAPPINGS], strtoull(mappings, NULL, 10) - 8192);
	assert_int_equal(domain[RESOURCE_MAPPINGS], host[RESOURCE_MAPPINGS] / 2);
	/* A control group may give less than the machine has. */
	assert_in_range(domain[RESOURCE_PINNED], MIB, machine.totalram * machine.mem_unit / 2);
	assert_share(host[RESOURCE_PINNED], domain[RESOURCE_PINNED], 12);
	assert_share(host[RESOURCE_QUEUE_MEMORY], domain[RESOURCE_PINNED], 2);
	assert_share(domain[RESOURCE_QUEUE_MEMORY], domain[RESOURCE_PINNED], 1);
}

TEST(only_an_optional_file_may_be_missing)
{
	struct config_source source = { .path = "/proc/self/missing.conf" };

	assert_only(read_source(source), 0, "/proc/self/missing.conf: cannot read it: No such");
	source.optional = true;
	assert_non_null(read_source(source)->config);
	source.path = "/proc/self";
	assert_only(read_source(source), 0, "Is a directory");
}

TEST(every_limit_can_be_set_in_every_section)
{
	for (int i = 0; i < RESOURCE_COUNT; i++) {
		const char *key = resource_kinds[i].key;
		char text[256];

		snprintf(text, sizeof(text),
			 "[broker]\n%s=40\n[default]\n%s=30\n[user 0]\n%s=20\n"
			 "[domain team-a]\nusers=0\n%s=10\n",
			 key, key, key, key);

		const struct config *config = load(text);
		assert_int_equal(config->host.limit[i], 40);
		assert_int_equal(config->defaults.limit[i], 30);
		assert_int_equal(config->users[0].policy.limit[i], 20);
		assert_int_equal(config->domains[0].policy.limit[i], 10);
	}
}

TEST(sections_inherit_from_a_default_that_comes_later)
{
	const struct config *config = load("[user root]\nmax-qps=1\ndevices=all\n"
					   "[default]\nmax-qps=2\nmax-cqs=3\ndevices=local\n");

	assert_int_equal(config->users[0].policy.limit[RESOURCE_QPS], 1);
	assert_int_equal(config->users[0].policy.limit[RESOURCE_CQS], 3);
	assert_int_equal(config->users[0].policy.device_count, 0);
	assert_int_equal(config->host.device_count, 0);
}

TEST(a_host_total_caps_the_built_in_default_and_never_raises_it)
{
	uint64_t built_in = load("")->defaults.limit[RESOURCE_CQS];
	const struct config *config = load("[broker]\nmax-qps=5\nmax-cqs=unlimited\n");

	assert_int_equal(config->defaults.limit[RESOURCE_QPS], 5);
	assert_int_equal(config->defaults.limit[RESOURCE_CQS], built_in);
}

TEST(unlimited_fds_for_the_host_are_what_the_machine_allows)
{
	uint64_t machine = load("")->host.limit[RESOURCE_FDS];

	assert_int_equal(load("[broker]\nmax-fds=unlimited")->host.limit[RESOURCE_FDS], machine);
}

TEST(an_empty_user_section_counts)
{
	const struct config *config = load("[user 0]\n[user 61001]");

	assert_int_equal(config->user_count, 2);
	assert_string_equal(config->users[0].name, "root");
	assert_string_equal(config->users[1].name, "61001");
	assert_int_equal(config->users[1].uid, 61001);
}

TEST(a_section_given_twice_is_joined)
{
	const struct config *config =
		load("[user root]\nmax-pinned=1K\n[user 0]\nmax-pinned=1024\nmax-qps=4\n");

	assert_int_equal(config->user_count, 1);
	assert_int_equal(config->users[0].policy.limit[RESOURCE_PINNED], 1024);
	assert_int_equal(config->users[0].policy.limit[RESOURCE_QPS], 4);
}

TEST(counts_are_read_as_people_write_them)
{
	static const char *const lines[] = {
		"max-qps=12000",  "max-qps=12,000", "max-qps=12 000",  "max-qps=12_000",
		"max-qps=12'000", "max-qps=012000", "max-qps=12000.0", "max-qps=0x2ee0",
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_int_equal(defaults(lines[i])->limit[RESOURCE_QPS], 12000);
	assert_int_equal(defaults("max-qps=0")->limit[RESOURCE_QPS], 0);
	assert_int_equal(defaults("max-qps=Unlimited")->limit[RESOURCE_QPS], UINT64_MAX);
}

TEST(access_is_flags_or_all_or_none)
{
	assert_int_equal(defaults("allow-access=Local_Write | remote-read")->allow_access,
			 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	assert_int_equal(defaults("allow-access=ALL")->allow_access & ACCESS_RIGHTS, ACCESS_RIGHTS);
	assert_int_equal(defaults("allow-access='none'")->allow_access, 0);
}

TEST(ports_are_ranges_or_any_or_none)
{
	assert_string_equal(policy_format_ports(defaults("listen-ports=80 7000 - 7010,9")).text,
			    "80,7000-7010,9");
	assert_string_equal(policy_format_ports(defaults("listen-ports = 80,443")).text, "80,443");
	assert_string_equal(policy_format_ports(defaults("listen-ports=65 536")).text, "65,536");
	assert_string_equal(policy_format_ports(defaults("listen-ports=22, 443")).text, "22,443");
	assert_string_equal(policy_format_ports(defaults("listen-ports=any")).text, "1-65535");
	assert_string_equal(policy_format_ports(defaults("listen-ports=none")).text, "none");
}

TEST(peers_are_networks_or_any_or_none)
{
	const struct policy *policy = defaults("accept-from: 2001:db8::/32, 192.0.2.1/24 ::1\n"
					       "connect-to = none");

	assert_string_equal(network_list_format(&policy->peers[DIRECTION_ACCEPT]).text,
			    "2001:db8::/32,192.0.2.0/24,::1");
	assert_string_equal(network_list_format(&policy->peers[DIRECTION_CONNECT]).text, "none");
	policy = &load("[default]\naccept-from=none\nconnect-to=none\n[user 0]\nconnect-to=any")
			  ->users[0]
			  .policy;
	assert_string_equal(network_list_format(&policy->peers[DIRECTION_ACCEPT]).text, "none");
	assert_string_equal(network_list_format(&policy->peers[DIRECTION_CONNECT]).text, "any");
	assert_config_error("[default]\nconnect-to=storage.example", 2,
			    "not an IP address or network");
	assert_config_error("[default]\nconnect-to=::1, any", 2, "cannot be part of a list");
	assert_config_error("[broker]\nconnect-to=::1", 2, "does not belong");
	assert_config_error(repeated("[default]\naccept-from=", "192.0.2.%u,", 33), 2,
			    "limit of 32");
}

TEST(devices_keep_their_order_and_ports)
{
	assert_string_equal(policy_format_devices(defaults("devices: b:2, a:1 a, local,")).text,
			    "b:2,a,local");
}

TEST(a_socket_is_open_to_all_only_if_members_are_listed)
{
	const struct config *config = load("[domain team-a]\nsocket=/a\ngroups=root\n"
					   "[domain team-b]\nsocket=/b\n"
					   "[domain team-c]\nsocket=/c\nsocket-mode=660\n");

	assert_int_equal(config->domains[0].socket_mode, 0666);
	assert_int_equal(config->domains[1].socket_mode, 0600);
	assert_int_equal(config->domains[2].socket_mode, 0660);
}

TEST(a_long_line_is_read_whole)
{
	const struct config *config = load(repeated("[domain team-a]\nusers =", " 7%04u,", 256));

	assert_int_equal(config->domains[0].users.count, 256);
	assert_int_equal(config->domains[0].users.ids[255], 70256);
}

TEST(a_long_heading_is_read_whole)
{
	char text[256];

	snprintf(text, sizeof(text), "[domain n%0127d]\nusers=0", 7);
	assert_int_equal(strlen(load(text)->domains[0].name), RBK_NAME_MAX);
}

static void assert_is_the_team(const struct config *config)
{
	const struct config_domain *domain = config->domains;

	assert_int_equal(config->domain_count, 1);
	assert_string_equal(domain->name, "Té\U0001f600m");
	assert_int_equal(domain->users.count, 2);
	assert_int_equal(domain->users.ids[1], 7);
	assert_int_equal(domain->policy.limit[RESOURCE_PINNED], 2 * GIB);
	assert_string_equal(domain->socket, "/run/a b");
}

TEST(loosely_typed_files_read_like_clean_ones)
{
	static const char *const texts[] = {
		"[domain Té\U0001f600m]\nusers=root,7\nmax-pinned=2G\nsocket=/run/a b\n",
		"\ufeff[domain Té\U0001f600m]\r\nusers=root,7\r\nmax-pinned=2G\r\nsocket=/run/a b",
		"[domain Té\U0001f600m]\rusers=root,7\rmax-pinned=2G\rsocket=/run/a b\r",
		" [ DOMAIN  Té\U0001f600m ]\n\tUsers : 7 root\n  MAX_PINNED=2g\n   socket = /run/a "
		"b ",
		"[domain \"Té\U0001f600m\"]\nusers='root', \"7\"\nmax-pinned=\"2 "
		"G\"\nsocket='/run/a b'",
		"[domain:Té\U0001f600m]\nusers=“root, 7”\nMaxPinned\u00a0=\u00a02\u00a0GiB\n"
		"socket=//run/./a b",
		"; caf\xe9\n[domain_Té\U0001f600m] # it's ours\nusers=root,7 ; Bob's\n"
		"max-pinned=2G# big\nsocket=/run/a b # = x\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		assert_is_the_team(load(texts[i]));
}

TEST(utf16_reads_like_utf8_in_both_byte_orders)
{
	static const uint16_t text[] = u"\ufeff[domain Té\U0001f600m]\r\nusers=root,7\r\n"
				       u"max-pinned=2G\r\nsocket=/run/a b\r\n";
	char swapped[sizeof(text) - 2];

	swab(text, swapped, sizeof(swapped));
	assert_is_the_team(clean(read_bytes(text, sizeof(swapped))));
	assert_is_the_team(clean(read_bytes(swapped, sizeof(swapped))));
	assert_only(read_bytes(text + 1, 8), 1, "save the file as UTF-8");
	assert_only(read_bytes(u"\ufeff#\xdc00", 6), 0, "cannot read it as UTF-16");
}

TEST(an_indented_line_does_not_continue_the_one_before)
{
	const struct policy *policy = defaults("devices=a\n\vmax-cqs=7\n\tmax-qps=8");

	assert_string_equal(policy_format_devices(policy).text, "a");
	assert_int_equal(policy->limit[RESOURCE_CQS], 7);
	assert_int_equal(policy->limit[RESOURCE_QPS], 8);
}

TEST(quotes_keep_comment_marks)
{
	assert_string_equal(load("[domain team-a]\nsocket=\"/a #b;c\" # d")->domains[0].socket,
			    "/a #b;c");
}

TEST(pods_have_a_socket_and_inherit_from_the_default)
{
	const struct config_domain *pods =
		&load("[pods]\nsocket=/run/p/broker.sock\ncgroup=/k/\n[default]\nmax-qps=7")->pods;

	assert_int_equal(pods->policy.limit[RESOURCE_QPS], 7);
	assert_int_equal(pods->socket_mode, 0666);
	assert_int_equal(pods->max_pods, 1024);
	assert_string_equal(pods->cgroup, "/k");
	assert_config_error("\n[pods]\nmax-pods=3", 2, "has no socket");
	assert_config_error("[default]\nmax-pods=3", 2, "move it to [pods]");
	assert_config_error("[pods]\nsocket=/a\n[domain d]\nsocket=/a", 2, "socket of domain d");
}
