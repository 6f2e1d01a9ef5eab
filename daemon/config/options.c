#include "daemon/config/options.h"

#include <getopt.h>
#include <strings.h>

#include "daemon/base/log.h"
#include "proto/qp.h"
#include "proto/wire.h"

static const char usage[] =
	"Usage: rdmabrokerd [OPTION]...\n"
	"Register memory and connect queue pairs for this host's RDMA programs.\n"
	"\n"
	"  --device NAME       serve this device, as NAME or NAME:PORT; may be repeated\n"
	"                      (default: every usable one)\n"
	"  --runtime-dir DIR   where to make the sockets (default: " WIRE_DEFAULT_DIR ")\n"
	"  --datapath PATH     auto, direct or relay (default: auto)\n"
	"  --config FILE       read the policy from FILE, and then from FILE.d/*.conf\n"
	"                      (default: " DEFAULT_CONFIG ")\n"
	"  --check-config      report the errors in those files, and exit\n"
	"  --wait-for-devices  start even if a device is missing, and serve it when it comes\n"
	"  --wait-for-keeper   start no keeper, but wait for one that runs elsewhere\n"
	"  --term-restarts     take SIGTERM for a restart, not a stop\n"
	"  --help              print this\n"
	"  --version           print the version\n";

static _Noreturn void exit_with_usage_hint(void)
{
	fputs("Try 'rdmabrokerd --help'.\n", stderr);
	exit(EXIT_USAGE);
}

static enum rbk_datapath parse_datapath(const char *text)
{
	for (enum rbk_datapath each = 0; datapath_name(each); each++)
		if (strcasecmp(text, datapath_name(each)) == 0)
			return each;
	log_error("\"%s\" is not a data path; use auto, direct or relay", text);
	exit_with_usage_hint();
}

static void add_device(struct options *options, char *name)
{
	if (!*name || options->device_count == DEVICE_OPTIONS_MAX) {
		log_error("--device needs a name, and may be given up to %d times",
			  DEVICE_OPTIONS_MAX);
		exit_with_usage_hint();
	}
	options->devices[options->device_count++] = name;
}

void options_parse(struct options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{ "device", required_argument, NULL, 'd' },
		{ "runtime-dir", required_argument, NULL, 'r' },
		{ "datapath", required_argument, NULL, 'p' },
		{ "config", required_argument, NULL, 'c' },
		{ "check-config", no_argument, NULL, 'C' },
		{ "wait-for-devices", no_argument, NULL, 'w' },
		{ "wait-for-keeper", no_argument, NULL, 'k' },
		{ "term-restarts", no_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	*options = (struct options){ .runtime_dir = WIRE_DEFAULT_DIR };
	for (int option; (option = getopt_long(argc, argv, "hV", known, NULL)) != -1;) {
		switch (option) {
		case 'd':
			add_device(options, optarg);
			break;
		case 'r':
			options->runtime_dir = optarg;
			break;
		case 'p':
			options->datapath = parse_datapath(optarg);
			break;
		case 'c':
			options->config = optarg;
			break;
		case 'C':
			options->check_config = true;
			break;
		case 'w':
			options->wait_for_devices = true;
			break;
		case 'k':
			options->wait_for_keeper = true;
			break;
		case 't':
			options->term_restarts = true;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		case 'V':
			puts("rdmabrokerd " PACKAGE_VERSION);
			exit(EXIT_SUCCESS);
		default:
			exit_with_usage_hint();
		}
	}
	/* `--check-config FILE` is what people type. */
	if (options->check_config && !options->config && optind < argc)
		options->config = argv[optind++];
	if (optind < argc) {
		log_error("unexpected argument \"%s\"", argv[optind]);
		exit_with_usage_hint();
	}
}
