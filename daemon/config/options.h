/* The daemon's command line. */
#pragma once

#include <stdbool.h>

#include "rdmabroker-types.h"

#define DEFAULT_CONFIG SYSCONFDIR "/rdmabroker.conf"
#define EXIT_USAGE 2
#define DEVICE_OPTIONS_MAX 64

struct options {
	char *devices[DEVICE_OPTIONS_MAX];
	size_t device_count;
	const char *runtime_dir;
	const char *config; /* or NULL for the usual file, which may be missing */
	enum rbk_datapath datapath;
	bool check_config;
	bool wait_for_devices;
	bool wait_for_keeper;
	bool term_restarts;
};

/* Exits after --help, --version or wrong usage. */
void options_parse(struct options *options, int argc, char **argv);
