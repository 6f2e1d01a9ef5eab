/* The daemon's command line. */
#pragma once

#include "rdmabroker.h"

#define EXIT_USAGE 2
#define DEVICE_OPTIONS_MAX 64

struct options {
	char *devices[DEVICE_OPTIONS_MAX];
	size_t device_count;
	const char *runtime_dir;
	enum rbk_datapath datapath;
};

/* Exits after --help, --version or wrong usage. */
void options_parse(struct options *options, int argc, char **argv);
