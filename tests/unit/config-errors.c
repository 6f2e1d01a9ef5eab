/* Each error comes with its line and a remedy. */
#include "daemon/config/sections.h"
#include "tests/unit/config-helpers.h"

#define TEAM "[domain team-a]\n"

TEST(all_are_reported_in_the_order_of_the_file)
{
	const char *text = TEAM "\r\n[default]\r\nmax-qp=1\rwhat\n\nallow-access=x y\n";
	const struct reading *reading = read_bytes(text, strlen(text));
	static const char *const places[] = { ":1: ", ":4: ", ":5: ", ":7: ", ":7: " };
	const char *at = reading->errors;

	assert_int_equal(reading->count, ARRAY_SIZE(places));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		assert_non_null(at = strstr(at + 1, places[i]));
}

TEST(the_nearest_word_is_suggested)
{
	assert_config_error("[default]\nmax-pined=1G", 2, "did you mean max-pinned?");
	assert_config_error("[default]\nports=80", 2, "did you mean listen-ports?");
	assert_config_error("[default]\ncolour=red", 2, "rdmabroker.conf(5)");
	assert_config_error("[defualt]\nmax-qps=1", 1, "did you mean default?");
	assert_config_error("[default]\ndatapath=rely", 2, "did you mean relay?");
	assert_config_error("[default]\nallow-access=remote-raed", 2, "did you mean remote-read?");
	assert_config_error(TEAM "user=root", 2, "did you mean users?");
}

TEST(unknown_users_and_groups_are_named)
{
	assert_config_error("[user ROOT]", 1,
			    "no user \"ROOT\"; check its spelling and letter case");
	assert_config_error(TEAM "groups=0, rooot", 2, "no group \"rooot\"; check its spelling");
	assert_config_error(TEAM "users=4294967295", 2, "no user");
	assert_config_error(TEAM "users=@root", 2, "is a group");
}

TEST(a_key_in_the_wrong_section_is_told_where_to_go)
{
	assert_config_error("[broker]\ndatapath=relay", 2, "move it to [default]");
	assert_config_error("[user root]\nsocket=/a", 2, "move it to a [domain NAME]");
	assert_config_error("max-qps=1", 1, "in no section");
}

TEST(two_values_for_one_key_name_both_lines)
{
	assert_config_error("[default]\nmax-qps=1\nMax_QPs=2", 3, "on line 2");
	assert_config_error("[user root]\ndevices=a\n[user 0]\ndevices=b", 4, "on line 2");
}

TEST(broken_lines_are_refused)
{
	assert_config_error("[default\nmax-qps=1", 1, "end it with ]");
	assert_config_error("[default] max-qps=1", 1, "a line of its own");
	assert_config_error("[default]\nmax-qps 1", 2, "KEY = VALUE");
	assert_config_error("[default]\n= 1\n", 2, "KEY = VALUE");
	assert_config_error(TEAM "users=0,\n    7\n", 3, "on one line");
	assert_config_error("[default]\nmax-qps = # none", 2, "has no value");
	assert_config_error("[user]", 1, "needs a name");
	assert_config_error("[default root]", 1, "takes no name");
	assert_config_error(repeated("[default]\n", "key%u", 100), 2, "KEY = VALUE");
}

TEST(ambiguous_values_are_not_guessed)
{
	assert_config_error("[default]\nmax-qps=1.000", 2, "decimals or thousands");
	assert_config_error("[default]\nmax-qps=1,5", 2, "decimals or thousands");
	assert_config_error("[default]\nmax-pinned=1,5G", 2, "decimals or thousands");
	assert_config_error("[default]\nmax-qps=10k", 2, "1000s or in 1024s");
	assert_config_error("[default]\nmax-qps=none", 2, "unlimited or 0");
	assert_config_error("[default]\nlisten-ports=7,471", 2, "one port or two");
	assert_config_error("[default]\nlisten-ports=65,535", 2, "one port or two");
	assert_config_error("[default]\nlisten-ports=7 471", 2, "one port or two");
	assert_config_error(TEAM "users=0;7", 2, "comment or separate items");
	assert_config_error(TEAM "socket=/a#b", 2, "comment or be part of the path");
}

TEST(impossible_values_are_refused)
{
	assert_config_error("[default]\nmax-qps=-1", 2, "not a count");
	assert_config_error("[default]\nmax-qps=18446744073709551616", 2, "too many digits");
	assert_config_error("[default]\nlisten-ports=65536", 2, "from 1 to 65535");
	assert_config_error("[default]\nlisten-ports=90-80", 2, "did you mean 80-90?");
	assert_config_error("[default]\ndevices=all, rxe0", 2, "one or the other");
	assert_config_error("[default]\ndevices=,", 2, "the list is empty");
	assert_config_error("[default]\ndevices=/dev/rxe0", 2, "not a device's name");
	assert_config_error(TEAM "socket=/a\nsocket-mode=0680", 3, "octal");
	assert_config_error(TEAM "socket=/a\nsocket-mode=0444", 3, "lets nobody connect");
}

TEST(a_domain_cannot_be_named_like_a_user)
{
	assert_config_error("[domain root]\nusers=0", 1, "write [user root]");
	assert_config_error("[domain 1000]\nusers=0", 1, "taken for a uid");
}

TEST(a_domain_needs_a_way_in)
{
	assert_config_error(TEAM "max-qps=1", 1, "nobody can enter domain team-a");
	assert_config_error(TEAM "users=0\nsocket-mode=0660", 3, "no socket");
}

TEST(a_socket_is_absolute_short_and_unique)
{
	assert_config_error(TEAM "socket=a.sock", 2, "absolute");
	assert_config_error(TEAM "socket=/run/a/", 2, "did you mean /run/a/broker.sock?");
	assert_non_null(load(repeated(TEAM "socket=/", "%02u", 53)));
	assert_config_error(repeated(TEAM "socket=/a", "%02u", 53), 2, "the limit is 107");
	assert_config_error(TEAM "socket=/a/b\n[domain team-b]\nsocket=/a//b", 4,
			    "team-a, on line 2");
}

TEST(the_host_cannot_have_more_than_the_machine)
{
	assert_config_error("[broker]\nmax-fds=4,000,000,000", 2, "LimitNOFILE");
	assert_config_error("[broker]\nmax-mappings=4,000,000,000", 2, "vm.max_map_count");
}

TEST(lists_and_sections_have_limits)
{
	assert_config_error(repeated("[default]\ndevices=", "d%u,", 17), 2, "limit of 16");
	assert_config_error(repeated("[default]\nlisten-ports=", "70%02u,", 17), 2, "limit of 16");
	assert_config_error(repeated(TEAM "users=", "%u,", 257), 2, "limit of 256");
	assert_config_error(repeated("", "[user 7%04u]\n", NAMED_SECTIONS_MAX + 1), 4097,
			    "limit of 4096");
}

TEST(the_file_has_a_size_limit)
{
	static char text[CONFIG_SIZE_MAX + 1];

	memset(text, '#', sizeof(text));
	assert_non_null(read_bytes(text, CONFIG_SIZE_MAX)->config);
	assert_only(read_bytes(text, sizeof(text)), 0, "limit of 1 MiB");
}

TEST(a_flood_of_them_is_cut_short)
{
	const char *text = repeated("", "%u\n", 2 * CONFIG_ERRORS_MAX);

	assert_int_equal(read_bytes(text, strlen(text))->count, CONFIG_ERRORS_MAX + 1);
}
