#include "proto/access.h"

#include <string.h>

#include "tests/runner/test.h"

static uint32_t parsed(const char *text)
{
	struct error error;
	uint32_t access;

	if (access_parse(text, &access, &error))
		fail_msg("%s", error.message);
	return access;
}

static void assert_no_access(const char *text, const char *cause)
{
	struct error error;
	uint32_t access = 99;

	assert_int_equal(access_parse(text, &access, &error), -EINVAL);
	assert_int_equal(error.code, RBK_E_ACCESS_UNKNOWN);
	assert_non_null(strstr(error.message, cause));
	assert_int_equal(access, 99);
}

TEST(names_have_the_verbs_values)
{
	assert_int_equal(parsed("none"), 0);
	assert_int_equal(parsed("local-write"), 1);
	assert_int_equal(parsed("remote-write"), 2);
	assert_int_equal(parsed("remote-read"), 4);
	assert_int_equal(parsed("remote-atomic"), 8);
	assert_int_equal(parsed("mw-bind"), 16);
}

TEST(case_underscores_and_the_verbs_prefix_are_accepted)
{
	assert_int_equal(parsed("Remote_Read"), 4);
	assert_int_equal(parsed("IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ"), 5);
	assert_int_equal(parsed("ibv-access-mw-bind\r\n"), 16);
}

TEST(order_and_repeats_do_not_matter)
{
	assert_int_equal(parsed("remote-read, local-write,remote-read,"), 5);
}

TEST(an_unknown_word_is_refused_by_name)
{
	char long_word[300] = "";

	assert_no_access("local-write,remote-exec", "\"remote-exec\"");
	assert_no_access("remote", "\"remote\"");
	assert_no_access(memset(long_word, 'x', sizeof(long_word) - 1), "not an access flag");
}

TEST(an_empty_or_contradictory_list_is_refused)
{
	assert_no_access(" , ", "empty");
	assert_no_access("none,remote-read", "contradicts remote-read");
}

TEST(every_formatted_set_reads_back)
{
	for (uint32_t access = 0; access < 32; access++)
		assert_int_equal(parsed(access_format(access).text), access);
}

TEST(unknown_bits_are_shown_in_hex)
{
	assert_string_equal(access_format(0x1005).text, "local-write,remote-read,0x1000");
	assert_non_null(strstr(access_format(UINT32_MAX).text, "relaxed-ordering,0xffefffa0"));
}

TEST(a_region_that_peers_may_change_needs_local_write)
{
	const uint32_t refused[] = { 2, 6, 8, 10, 12, 14, 18, 22, 24, 26, 28, 30 };
	size_t next = 0;
	struct error error;

	for (uint32_t access = 0; access < 32; access++) {
		if (!access_check_region(access, &error))
			continue;
		assert_true(next < ARRAY_SIZE(refused));
		assert_int_equal(access, refused[next++]);
		assert_int_equal(error.code, RBK_E_ACCESS_NEEDS_LOCAL_WRITE);
	}
	assert_int_equal(next, ARRAY_SIZE(refused));
}

TEST(a_region_refuses_unknown_bits)
{
	struct error error;

	assert_int_equal(access_check_region(0x1001, &error), -EINVAL);
	assert_int_equal(error.code, RBK_E_ACCESS_UNKNOWN);
	assert_non_null(strstr(error.message, "0x1000"));
}

TEST(a_qp_takes_remote_rights_and_local_write_only)
{
	struct error error;

	for (uint32_t access = 0; access < 16; access++)
		assert_int_equal(access_check_qp(access, &error), 0);
	assert_int_equal(access_check_qp(IBV_ACCESS_MW_BIND, &error), -EINVAL);
	assert_non_null(strstr(error.message, "mw-bind"));
}
