/* The files of rdmabroker.conf.d. */
#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

#include "daemon/config/sections.h"
#include "tests/unit/config-helpers.h"

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static void remove_dir(char **dir)
{
	nftw(*dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
	CLEANUP(close_fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

/* The test then works in the drop-in directory. */
static char *begin(const char *main_text)
{
	static char dir[] = "/tmp/rdmabroker-drop-ins.XXXXXX";

	assert_non_null(mkdtemp(dir));
	assert_int_equal(chdir(dir), 0);
	if (main_text)
		put("main", main_text);
	assert_int_equal(mkdir("main.d", 0700), 0);
	assert_int_equal(chdir("main.d"), 0);
	return dir;
}

#define BEGIN(text) CLEANUP(remove_dir) __attribute__((unused)) char *dir = begin(text)

static struct reading *read_all(void)
{
	return read_source((struct config_source){ .path = "../main", .optional = true });
}

static void assert_begins(const char *text, const char *start)
{
	if (strncmp(text, start, strlen(start)) != 0)
		fail_msg("wanted \"%s\", and got:\n%s", start, text);
}

TEST(a_later_file_replaces_only_the_keys_that_it_sets)
{
	BEGIN("[default]\nmax-qps=1\nmax-cqs=2\n[domain b]\nusers=1,2\nmax-pds=3");
	put("9.conf", "[default]\nmax-qps=9");
	put("10.conf", "[default]\nmax-qps=10\n[domain a]\nusers=5\n[domain b]\nusers=7");

	const struct config *config = clean(read_all());
	const struct config_domain *b = &config->domains[0];
	assert_int_equal(config->domain_count, 2);
	assert_string_equal(b->name, "b");
	assert_int_equal(b->policy.limit[RESOURCE_QPS], 9);
	assert_int_equal(b->policy.limit[RESOURCE_CQS], 2);
	assert_int_equal(b->policy.limit[RESOURCE_PDS], 3);
	assert_int_equal(b->users.count, 1);
	assert_int_equal(b->users.ids[0], 7);
}

TEST(leftovers_and_what_is_no_file_are_ignored)
{
	static const char *const names[] = {
		"a.conf~",	    "#a.conf#",	     ".a.conf.swp", ".a.conf", "a.conf.dpkg-old",
		"a.conf.dpkg-dist", "a.conf.rpmnew", "README",	    "aconf",
	};

	BEGIN("");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		put(names[i], "wrong");
	assert_int_equal(symlink("root@host.1234", ".#a.conf"), 0);
	assert_int_equal(symlink("/dev/null", "masked.conf"), 0);
	assert_int_equal(mkdir("folder.conf", 0700), 0);
	put("folder.conf/a.conf", "wrong");
	clean(read_all());
}

TEST(a_config_map_needs_no_main_file)
{
	BEGIN(NULL);
	assert_int_equal(mkdir("..2026_01_01", 0700), 0);
	put("..2026_01_01/site.conf", "[default]\nmax-qps=4");
	assert_int_equal(symlink("..2026_01_01", "..data"), 0);
	assert_int_equal(symlink("..data/site.conf", "site.conf"), 0);
	assert_int_equal(clean(read_all())->defaults.limit[RESOURCE_QPS], 4);

	assert_int_equal(unlink("..data"), 0);
	assert_begins(read_all()->errors, "../main.d/site.conf: cannot read it");
}

TEST(an_error_names_its_own_file_and_line)
{
	BEGIN("[domain a]\nsocket=/a\nwrong\n[default]\nmax-qps=1\n");
	put("a.conf", "max-cqs=1\r\n[default]\r\nmax-qps=2\r\nmax-qps=3");
	put("b.conf", "");
	put("c.conf", "[domain b]\nsocket=/a");

	char *rest = read_all()->errors;
	assert_begins(strsep(&rest, "\n"), "../main:3: \"wrong\"");
	assert_begins(strsep(&rest, "\n"), "../main.d/a.conf:1: max-cqs is in no section");
	assert_begins(strsep(&rest, "\n"), "../main.d/a.conf:4: max-qps already has another value "
					   "for this section, on line 3;");
	assert_string_equal(rest, "../main.d/c.conf:2: /a is also the socket of domain a, on "
				  "line 2 of ../main; give each its own");

	put("b.conf", "\n\n");
	assert_int_equal(truncate("b.conf", 3), 0);
	assert_begins(read_all()->errors, "../main.d/b.conf:3: there is a zero byte");
}

TEST(a_directory_that_cannot_be_listed_is_an_error)
{
	BEGIN("");
	put("other.d", "");
	assert_begins(
		read_source((struct config_source){ .path = "other", .optional = true })->errors,
		"other.d: cannot list it");
}

static void link_many(unsigned int first, unsigned int last)
{
	char name[32];

	for (unsigned int i = first; i <= last; i++) {
		snprintf(name, sizeof(name), "%04u.conf", i);
		assert_int_equal(link("text", name), 0);
	}
}

TEST(the_number_of_files_and_their_total_size_have_limits)
{
	BEGIN("");
	put("text", "");
	link_many(1, DROP_INS_MAX);
	clean(read_all());

	put("text", repeated("", "# %06u\n", 1000));
	assert_only(read_all(), 0, "past its limit of 16 MiB");

	link_many(0, 0);
	assert_only(read_all(), 0, "the limit is 4096");
}
