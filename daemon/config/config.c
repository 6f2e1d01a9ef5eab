#include "daemon/config/config.h"

struct config *config_load(const struct config_source *source)
{
	struct config *config = calloc(1, sizeof(*config));

	if (!config) {
		source->report(source->argument, "out of memory");
		return NULL;
	}
	policy_built_in(&config->host, &config->defaults);
	config->defaults.datapath = source->datapath;
	return config;
}

void config_free(struct config *config)
{
	free(config);
}
