/* Runs the chosen rows on this machine. scripts/bench.sh decides which go to a guest. */
#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/bench/report.h"

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: bench [--quick] [--json FILE [--append]] [--device NAME] [ROW-GLOB...]\n"
	"       bench --list [--quick] [ROW-GLOB...]\n";

static const char *const places[] = { [GUEST] = "guest", [HOST] = "host", [MODEL] = "model" };

struct options {
	bool quick;
	bool list;
	bool append;
	const char *json;
	const char *device;
	char **globs;
};

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "quick", no_argument, NULL, 'q' },
		{ "list", no_argument, NULL, 'l' },
		{ "append", no_argument, NULL, 'a' },
		{ "json", required_argument, NULL, 'j' },
		{ "device", required_argument, NULL, 'd' },
		{ 0 },
	};
	struct options options = { .device = "rxe0" };

	for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		switch (option) {
		case 'q':
			options.quick = true;
			break;
		case 'l':
			options.list = true;
			break;
		case 'a':
			options.append = true;
			break;
		case 'j':
			options.json = optarg;
			break;
		case 'd':
			options.device = optarg;
			break;
		default:
			fputs(usage, stderr);
			exit(EXIT_USAGE);
		}
	}
	options.globs = argv + optind;
	return options;
}

static bool matches(const char *glob, const struct row *row)
{
	return fnmatch(glob, row->name, FNM_CASEFOLD | FNM_LEADING_DIR) == 0;
}

static bool is_chosen(const struct row *row, const struct options *options)
{
	for (char **glob = options->globs; *glob; glob++)
		if (matches(*glob, row))
			return true;
	return !*options->globs && !(options->quick && row->long_set_up);
}

static void check_glob(const char *glob)
{
	for (size_t i = 0; i < row_count; i++)
		if (matches(glob, &rows[i]))
			return;
	errx(EXIT_USAGE, "no row matches \"%s\"; --list names them", glob);
}

/* In a process of its own, a row inherits no heap, mappings or failure from the one before. */
static bool run_row(struct row row, const struct options *options)
{
	struct result *result = mmap(NULL, sizeof(*result), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int status;

	if (!row.device)
		row.device = options->device;
	fflush(stdout);

	pid_t child = result == MAP_FAILED ? -1 : fork();
	if (child == 0) {
		measure(&row, options->quick, result);
		exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		fail("cannot run %s: %m", row.name);
	if (WIFSIGNALED(status))
		warnx("%s: %s", row.name, strsignal(WTERMSIG(status)));
	report_row(&row, options->quick, status == 0 ? result : NULL);
	munmap(result, sizeof(*result));
	return status == 0;
}

int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	int status = EXIT_SUCCESS;

	for (char **glob = options.globs; *glob; glob++)
		check_glob(*glob);
	if (!options.list)
		report_start(options.json, options.append);
	for (size_t i = 0; i < row_count; i++) {
		if (!is_chosen(&rows[i], &options))
			continue;
		if (options.list)
			printf("%-5s %s\n", places[rows[i].where], rows[i].name);
		else if (!run_row(rows[i], &options))
			status = EXIT_FAILURE;
	}
	return status;
}
