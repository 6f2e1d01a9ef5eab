/* The configuration file: it is either refused with reasons, or gives a sound policy. */
#include <string.h>

#include "daemon/config/config.h"
#include "proto/access.h"
#include "proto/error.h"
#include "proto/text.h"
#include "tests/fuzz/fuzz.h"

static void count_error(void *count, const char *error)
{
	if (fuzz_tracing)
		puts(error);
	require(strncmp(error, "/proc/self/fd/", strlen("/proc/self/fd/")) == 0);
	require(!strchr(error, '\n'));
	++*(size_t *)count;
}

static void check_policy(const struct policy *policy)
{
	require(policy->datapath <= RBK_DATAPATH_RELAY);
	require(!(policy->allow_access & ~(uint32_t)(ACCESS_RIGHTS | ACCESS_MODES)));
	require(policy->device_count <= POLICY_DEVICES_MAX);
	require(policy->listen_port_count <= POLICY_PORT_RANGES_MAX);
	for (size_t i = 0; i < policy->device_count; i++) {
		require(memchr(policy->devices[i], '\0', sizeof(policy->devices[i])));
		require(*policy->devices[i] && policy_allows_device(policy, policy->devices[i]));
	}
	for (size_t i = 0; i < policy->listen_port_count; i++) {
		struct port_range range = policy->listen_ports[i];

		require(range.first && range.first <= range.last);
		require(policy_check_port(policy, "", range.last, &(struct error){ 0 }) == 0);
	}
	require(text_is_printable(policy_format_devices(policy).text));
	require(text_is_printable(policy_format_ports(policy).text));
}

static void check_domain(const struct config *config, const struct config_domain *domain)
{
	struct error unused;

	check_policy(&domain->policy);
	require(name_check(domain->name, "domain", &unused) == 0);
	require(domain->users.count || domain->groups.count || *domain->socket);
	require(domain->users.count <= MEMBERS_MAX && domain->groups.count <= MEMBERS_MAX);
	require(domain->socket_mode <= 0777);
	for (size_t i = 1; i < domain->users.count; i++)
		require(domain->users.ids[i - 1] < domain->users.ids[i]);
	if (*domain->socket)
		require(*domain->socket == '/' &&
			strlen(domain->socket) < sizeof((struct sockaddr_un){ 0 }.sun_path));
	for (const struct config_domain *other = config->domains; other < domain; other++) {
		require(strcmp(other->name, domain->name) != 0);
		require(!*other->socket || !*domain->socket ||
			strcmp(other->socket, domain->socket) != 0);
	}
}

static void check_config(const struct config *config)
{
	check_policy(&config->host);
	check_policy(&config->defaults);
	for (size_t i = 0; i < config->user_count; i++) {
		check_policy(&config->users[i].policy);
		require(config->users[i].uid != (uid_t)-1);
		for (size_t j = 0; j < i; j++)
			require(config->users[j].uid != config->users[i].uid);
	}
	for (size_t i = 0; i < config->domain_count; i++)
		check_domain(config, &config->domains[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t errors = 0;
	struct config *config = config_load(&(struct config_source){
		.path = file_with(data, size),
		.runtime_dir = "/nonexistent/rdmabroker",
		.report = count_error,
		.argument = &errors,
	});

	require(!config == (errors > 0));
	if (config)
		check_config(config);
	config_free(config);
	return 0;
}
