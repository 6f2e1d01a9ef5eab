/* Each mistake comes with its line and a remedy. */
#include "daemon/config/file.h"
#include "daemon/config/outline.h"
#include "tests/unit/config-helpers.h"

#define TEAM "[domain team-a]\n"

TEST(all_are_reported_in_the_order_of_the_file)
{
	const char *text = TEAM "\r\n[default]\r\nmax-qp=1\rwhat\n\nallow-access=x y\n";
	const struct reading *reading = read_bytes(text, strlen(text));
	static const char *const places[] = { ":1: ", ":4: ", ":5: ", ":7: ", ":7: " };
	const char *at = reading->mistakes;

	assert_int_equal(reading->count, ARRAY_SIZE(places));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		assert_non_null(at = strstr(at + 1, places[i]));
}

TEST(the_nearest_word_is_suggested)
{
	assert_mistake("[default]\nmax-pined=1G", 2, "did you mean max-pinned?");
	assert_mistake("[default]\nports=80", 2, "did you mean listen-ports?");
	assert_mistake("[default]\ncolour=red", 2, "rdmabroker.conf(5)");
	assert_mistake("[defualt]\nmax-qps=1", 1, "did you mean default?");
	assert_mistake("[default]\ndatapath=rely", 2, "did you mean relay?");
	assert_mistake("[default]\nallow-access=remote-raed", 2, "did you mean remote-read?");
	assert_mistake(TEAM "user=root", 2, "did you mean users?");
}

TEST(unknown_users_and_groups_are_named)
{
	assert_mistake("[user ROOT]", 1, "no user \"ROOT\"; did you mean root?");
	assert_mistake(TEAM "groups=0, rooot", 2, "no group \"rooot\"; did you mean root?");
	assert_mistake(TEAM "users=4294967295", 2, "no user");
	assert_mistake(TEAM "users=@root", 2, "is a group");
}

TEST(a_key_in_the_wrong_section_is_told_where_to_go)
{
	assert_mistake("[broker]\ndatapath=relay", 2, "move it to [default]");
	assert_mistake("[user root]\nsocket=/a", 2, "move it to a [domain NAME]");
	assert_mistake("max-qps=1", 1, "in no section");
}

TEST(two_values_for_one_key_name_both_lines)
{
	assert_mistake("[default]\nmax-qps=1\nMax_QPs=2", 3, "on line 2");
	assert_mistake("[user root]\ndevices=a\n[user 0]\ndevices=b", 4, "on line 2");
}

TEST(broken_lines_are_refused)
{
	assert_mistake("[default\nmax-qps=1", 1, "end it with ]");
	assert_mistake("[default] max-qps=1", 1, "a line of its own");
	assert_mistake("[default]\nmax-qps 1", 2, "KEY = VALUE");
	assert_mistake("[default]\n= 1\n", 2, "KEY = VALUE");
	assert_mistake(TEAM "users=0,\n    7\n", 3, "on one line");
	assert_mistake("[default]\nmax-qps = # none", 2, "has no value");
	assert_mistake("[user]", 1, "needs a name");
	assert_mistake("[default root]", 1, "takes no name");
	assert_mistake(repeated("[default]\n", "key%u", 100), 2, "KEY = VALUE");
}

TEST(ambiguous_values_are_not_guessed)
{
	assert_mistake("[default]\nmax-qps=1.000", 2, "decimals or thousands");
	assert_mistake("[default]\nmax-qps=1,5", 2, "decimals or thousands");
	assert_mistake("[default]\nmax-pinned=1,5G", 2, "decimals or thousands");
	assert_mistake("[default]\nmax-qps=10k", 2, "1000s or in 1024s");
	assert_mistake("[default]\nmax-qps=none", 2, "unlimited or 0");
	assert_mistake("[default]\nlisten-ports=7,471", 2, "one port or two");
	assert_mistake("[default]\nlisten-ports=65,535", 2, "one port or two");
	assert_mistake("[default]\nlisten-ports=7 471", 2, "one port or two");
	assert_mistake(TEAM "users=0;7", 2, "comment or separate items");
	assert_mistake(TEAM "socket=/a#b", 2, "comment or be part of the path");
}

TEST(impossible_values_are_refused)
{
	assert_mistake("[default]\nmax-qps=-1", 2, "not a count");
	assert_mistake("[default]\nmax-qps=18446744073709551616", 2, "too many digits");
	assert_mistake("[default]\nlisten-ports=65536", 2, "from 1 to 65535");
	assert_mistake("[default]\nlisten-ports=90-80", 2, "did you mean 80-90?");
	assert_mistake("[default]\ndevices=all, rxe0", 2, "one or the other");
	assert_mistake("[default]\ndevices=,", 2, "the list is empty");
	assert_mistake("[default]\ndevices=/dev/rxe0", 2, "not a device's name");
	assert_mistake(TEAM "socket=/a\nsocket-mode=0680", 3, "octal");
	assert_mistake(TEAM "socket=/a\nsocket-mode=0444", 3, "lets nobody connect");
}

TEST(a_domain_cannot_be_named_like_a_user)
{
	assert_mistake("[domain root]\nusers=0", 1, "write [user root]");
	assert_mistake("[domain 1000]\nusers=0", 1, "taken for a uid");
}

TEST(a_domain_needs_a_way_in)
{
	assert_mistake(TEAM "max-qps=1", 1, "nobody can enter domain team-a");
	assert_mistake(TEAM "users=0\nsocket-mode=0660", 3, "no socket");
}

TEST(a_socket_is_absolute_short_and_unique)
{
	assert_mistake(TEAM "socket=a.sock", 2, "absolute");
	assert_mistake(TEAM "socket=/run/a/", 2, "did you mean /run/a/broker.sock?");
	assert_non_null(load(repeated(TEAM "socket=/", "%02u", 53)));
	assert_mistake(repeated(TEAM "socket=/a", "%02u", 53), 2, "the limit is 107");
	assert_mistake(TEAM "socket=/a/b\n[domain team-b]\nsocket=/a//b", 4, "team-a, on line 2");
}

TEST(the_host_cannot_have_more_than_the_machine)
{
	assert_mistake("[broker]\nmax-fds=4,000,000,000", 2, "LimitNOFILE");
	assert_mistake("[broker]\nmax-mappings=4,000,000,000", 2, "vm.max_map_count");
}

TEST(lists_and_sections_have_limits)
{
	assert_mistake(repeated("[default]\ndevices=", "d%u,", 17), 2, "limit of 16");
	assert_mistake(repeated("[default]\nlisten-ports=", "70%02u,", 17), 2, "limit of 16");
	assert_mistake(repeated(TEAM "users=", "%u,", 257), 2, "limit of 256");
	assert_mistake(repeated("", "[user 7%04u]\n", NAMED_SECTIONS_MAX + 1), 4097,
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
	const char *text = repeated("", "%u\n", 2 * MISTAKES_MAX);

	assert_int_equal(read_bytes(text, strlen(text))->count, MISTAKES_MAX + 1);
}
