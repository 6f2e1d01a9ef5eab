/* Checks the sections against each other and the machine, and makes each policy whole. */
#include "daemon/config/config.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/config/sections.h"
#include "proto/wire.h"

static void fit_machine(struct policy *host, const struct policy *machine,
			const struct sections *sections)
{
	static const struct {
		enum resource resource;
		const char *setting;
	} bounds[] = {
		{ RESOURCE_FDS, "the limit on open files (LimitNOFILE=, or ulimit -Hn)" },
		{ RESOURCE_MAPPINGS, "vm.max_map_count" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++) {
		enum resource resource = bounds[i].resource;
		uint64_t *limit = &host->limit[resource];

		if (*limit == UNLIMITED)
			*limit = machine->limit[resource];
		if (*limit > machine->limit[resource])
			config_error(sections->errors, sections->broker.key_lines[resource],
				     "%s is %" PRIu64 ", and this machine allows %" PRIu64
				     "; lower it, or raise %s",
				     resource_kinds[resource].key, *limit, machine->limit[resource],
				     bounds[i].setting);
	}
}

static void settle_host_and_defaults(struct config *config, const struct sections *sections,
				     enum rbk_datapath datapath)
{
	struct policy machine;
	struct policy built_in;
	int result = policy_built_in(&machine, &built_in);

	if (result < 0)
		config_error(sections->errors, 0, "cannot read the machine's limits: %s; try again",
			     strerror(-result));
	config->host = section_policy(&sections->broker, &machine);
	fit_machine(&config->host, &machine, sections);
	for (int resource = 0; resource < RESOURCE_COUNT; resource++)
		built_in.limit[resource] =
			MIN(built_in.limit[resource], config->host.limit[resource]);
	config->defaults = section_policy(&sections->defaults, &built_in);
	if (datapath != RBK_DATAPATH_AUTO)
		config->defaults.datapath = datapath;
}

/* The directory need not exist yet, and if it does, a link may lead to it. */
static bool is_same_directory(const char *one, const char *other)
{
	struct stat a, b;

	if (stat(one, &a) == 0 && stat(other, &b) == 0)
		return a.st_dev == b.st_dev && a.st_ino == b.st_ino;

	size_t length = strlen(one);
	return strncmp(one, other, length) == 0 && !other[length + strspn(other + length, "/")];
}

static bool is_daemons_own(const char *socket, const char *runtime_dir)
{
	const char *file = strrchr(socket, '/');
	char dir[PATH_MAX];

	if (!file || !runtime_dir ||
	    (strcmp(file + 1, WIRE_BROKER_SOCKET) != 0 &&
	     strcmp(file + 1, WIRE_CONTROL_SOCKET) != 0 &&
	     strcmp(file + 1, WIRE_MONITOR_SOCKET) != 0))
		return false;
	snprintf(dir, sizeof(dir), "%.*s", (int)(file - socket), socket);
	return is_same_directory(dir, runtime_dir);
}

/* Against the first `count` named sections. */
static void check_socket(const struct sections *sections, const struct section *section,
			 size_t count)
{
	const char *socket = section->settings.socket;

	if (is_daemons_own(socket, sections->errors->source->runtime_dir))
		config_error(
			sections->errors, section->key_lines[KEY_SOCKET],
			"%s is the daemon's own socket; put the domain's in a directory of its own",
			socket);
	for (size_t i = 0; *socket && i < count; i++)
		if (strcmp(sections->named[i].settings.socket, socket) == 0) {
			config_error(sections->errors, section->key_lines[KEY_SOCKET],
				     "%s is also the socket of domain %s, on %s; give each its own",
				     socket, sections->named[i].settings.name,
				     config_cite(sections->errors,
						 sections->named[i].key_lines[KEY_SOCKET],
						 section->key_lines[KEY_SOCKET])
					     .text);
			break;
		}
}

static void check_domain(const struct sections *sections, size_t index)
{
	const struct section *section = &sections->named[index];

	check_socket(sections, section, index);
	if (*section->settings.socket || section->has_bad_key)
		return;
	if (!config_domain_has_members(&section->settings))
		config_error(sections->errors, section->line,
			     "nobody can enter domain %s; give it users, groups or a socket",
			     section->settings.name);
	else
		section_check_socket_mode(section, sections->errors);
}

static void add_domain(struct config *config, const struct section *section)
{
	struct config_domain *domain = &config->domains[config->domain_count++];

	*domain = section->settings;
	domain->policy = section_policy(section, &config->defaults);
	domain->socket_mode = section_socket_mode(section);
}

static void add_pods(struct config *config, const struct sections *sections)
{
	const struct section *section = &sections->pods;
	struct config_domain *pods = &config->pods;

	*pods = section->settings;
	copy_string(pods->name, sizeof(pods->name), PODS_SECTION);
	pods->policy = section_policy(section, &config->defaults);
	pods->socket_mode = section_socket_mode(section);
	if (!section->key_lines[KEY_MAX_PODS])
		pods->max_pods = PODS_DEFAULT_MAX;
	for (size_t end = strlen(pods->cgroup); end && pods->cgroup[--end] == '/';)
		pods->cgroup[end] = '\0';
	check_socket(sections, section, sections->named_count);
	if (section->line && !*pods->socket && !section->has_bad_key)
		config_error(
			sections->errors, section->line,
			"no pod can connect, as [pods] has no socket; give it one in a directory "
			"of its own");
}

static void add_user(struct config *config, const struct section *section)
{
	struct config_user *user = &config->users[config->user_count++];

	user->uid = section->uid;
	copy_string(user->name, sizeof(user->name), section->settings.name);
	user->policy = section_policy(section, &config->defaults);
}

/* False if memory ran out. */
static bool add_named(struct config *config, const struct sections *sections)
{
	config->users = calloc(sections->named_count + 1, sizeof(*config->users));
	config->domains = calloc(sections->named_count + 1, sizeof(*config->domains));
	if (!config->users || !config->domains)
		return false;
	for (size_t i = 0; i < sections->named_count; i++) {
		if (sections->named[i].kind == SECTION_USER) {
			add_user(config, &sections->named[i]);
		} else {
			check_domain(sections, i);
			add_domain(config, &sections->named[i]);
		}
	}
	add_pods(config, sections);
	return true;
}

struct config *config_load(const struct config_source *source)
{
	CLEANUP(config_errors_release) struct config_errors errors = { .source = source };
	CLEANUP(free_pointer) char *text = config_files_read(&errors);
	CLEANUP(free_pointer)
	struct sections *sections = text ? sections_read(text, &errors) : NULL;
	struct config *config = sections ? calloc(1, sizeof(*config)) : NULL;

	if (config)
		settle_host_and_defaults(config, sections, source->datapath);
	if (text && (!config || !add_named(config, sections)))
		config_error(&errors, 0, "out of memory");
	for (size_t i = 0; source->accept && !errors.count && i < errors.file_count; i++)
		source->accept(errors.files[i].path);
	if (!errors.count)
		return config;
	config_errors_report(&errors);
	config_free(config);
	return NULL;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	free(config->domains);
	free(config->users);
	free(config);
}
