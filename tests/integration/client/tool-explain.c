#include "proto/error.h"
#include "tests/integration/client/tool-helpers.h"

TEST(describes_a_code_without_a_daemon, NEEDS_ONCE)
{
	const struct error_kind *kind = error_kind(RBK_E_QUOTA);

	assert_contains(tool_ok("--runtime-dir", scratch_path("none"), "explain", "quota")->out,
			"19", "EDQUOT", "may succeed later", kind->meaning, kind->remedy);
}

TEST(takes_any_spelling, NEEDS_ONCE)
{
	for (const char *const *word = LIST("RBK_E_NO_DAEMON", "[No Daemon]", "7"); *word; word++)
		assert_string_equal(json_text(tool_json("explain", *word), "name"), "no-daemon");
}

TEST(lists_the_codes_of_an_errno, NEEDS_ONCE)
{
	const char *list = tool_ok("explain", "ebusy")->out;

	assert_contains(list, " in-use ", " queue-full ");
	assert_lacks(list, "quota");
	assert_string_equal(tool_ok("explain", "--", format("%d", -EBUSY))->out, list);
}

TEST(lists_the_whole_table, NEEDS_ONCE)
{
	json_object *all = tool_json("explain");
	uint32_t code = 0;

	for (; error_kind(code); code++) {
		json_object *item = json_item(all, "codes", code);

		assert_int_equal(json_number(item, "code"), code);
		assert_string_equal(json_text(item, "name"), error_kind(code)->name);
		assert_int_equal(json_number(item, "errnum"), error_kind(code)->errnum);
		assert_int_equal(json_flag(item, "retry"), error_kind(code)->retry);
	}
	assert_int_equal(json_count(all, "codes"), code);
}

TEST(refuses_what_it_does_not_know, NEEDS_ONCE)
{
	assert_complaint(tool("explain", "9999"), 2, "\"9999\"");
	assert_complaint(tool("explain", "ENOTTY"), 1, "no code uses ENOTTY");
}

TEST(the_manual_has_the_present_table, NEEDS_ONCE)
{
	run_ok(source_path("scripts/error-table"), "--check");
}

TEST(the_manual_lists_every_call, NEEDS_ONCE)
{
	const char *page = read_file(source_path("docs/errors.md"), NULL);
	const char *list = strstr(page, "\n## What each call can return\n");
	const char *word = read_file(source_path("lib/rdmabroker.h"), NULL);
	unsigned calls = 0;

	assert_non_null(list);
	while ((word = strstr(word, "rbk_"))) {
		int length = (int)strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789_");

		if (word[length] == '(') {
			assert_contains(list, format("`%.*s`", length, word));
			calls++;
		}
		word += length;
	}
	assert_true(calls > 50);
}
