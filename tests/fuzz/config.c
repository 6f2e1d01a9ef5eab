/*
 * The configuration: it is either refused with reasons, or gives a sound policy. The input is the
 * main file and then its drop-in files, with the byte 0x1c between them.
 */
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/config/config.h"
#include "proto/access.h"
#include "proto/error.h"
#include "proto/text.h"
#include "tests/fuzz/support/fuzz.h"

#define FILES_MAX 4
#define SEPARATOR 0x1c

static char folder[PATH_MAX / 2];
static struct file {
	char path[PATH_MAX];
	size_t size;
} files[FILES_MAX];
static char drop_ins[PATH_MAX];
static size_t file_count;
static size_t accepted;

static void remove_files(void)
{
	while (file_count)
		unlink(files[--file_count].path);
}

static void remove_folder(void)
{
	remove_files();
	rmdir(drop_ins);
	rmdir(folder);
}

static void make_folder(void)
{
	snprintf(folder, sizeof(folder), "%s/rdmabroker-fuzz.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	require(mkdtemp(folder) && atexit(remove_folder) == 0);
	snprintf(files[0].path, sizeof(files[0].path), "%s/main", folder);
	snprintf(drop_ins, sizeof(drop_ins), "%s/main.d", folder);
	require(mkdir(drop_ins, 0700) == 0);
	for (size_t i = 1; i < FILES_MAX; i++)
		snprintf(files[i].path, sizeof(files[i].path), "%s/main.d/%zu.conf", folder, i);
}

/* Each is a link to a file in memory, as those of a ConfigMap are links. */
static void write_files(const uint8_t *data, const uint8_t *end, int fds[FILES_MAX])
{
	do {
		const uint8_t *next = file_count + 1 < FILES_MAX
					      ? memchr(data, SEPARATOR, (size_t)(end - data))
					      : NULL;
		int fd = fds[file_count] = memfd_create("config", MFD_CLOEXEC);
		struct file *file = &files[file_count++];
		char target[32];

		file->size = (size_t)((next ? next : end) - data);
		snprintf(target, sizeof(target), "/proc/self/fd/%d", fd);
		require(write(fd, data, file->size) == (ssize_t)file->size &&
			symlink(target, file->path) == 0);
		data = next ? next + 1 : NULL;
	} while (data);
}

static void note_accepted(const char *path)
{
	require(accepted < file_count && strcmp(path, files[accepted++].path) == 0);
}

/* It names one of the files, and a line that the file can have. */
static void check_place(const char *error)
{
	for (const struct file *file = files; file < files + file_count; file++) {
		size_t length = strlen(file->path);

		if (strncmp(error, file->path, length) == 0 && error[length] == ':') {
			require(strtoul(error + length + 1, NULL, 10) <= file->size + 1);
			return;
		}
	}
	fail("%s names no file", error);
}

static void count_error(void *count, const char *error)
{
	if (fuzz_tracing)
		puts(error);
	check_place(error);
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
	require(!*domain->cgroup);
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

static void check_pods(const struct config *config)
{
	const struct config_domain *pods = &config->pods;

	check_policy(&pods->policy);
	require(!*pods->cgroup || (*pods->cgroup == '/' && text_is_printable(pods->cgroup)));
	require(!*pods->socket || (*pods->socket == '/' && pods->socket_mode <= 0777));
	for (size_t i = 0; *pods->socket && i < config->domain_count; i++)
		require(strcmp(config->domains[i].socket, pods->socket) != 0);
}

static void check_config(const struct config *config)
{
	check_pods(config);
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
	size_t errors = accepted = 0;
	int fds[FILES_MAX];

	if (!*folder)
		make_folder();
	write_files(data, data + size, fds);

	struct config *config = config_load(&(struct config_source){
		.path = files[0].path,
		.runtime_dir = "/nonexistent/rdmabroker",
		.report = count_error,
		.argument = &errors,
		.accept = note_accepted,
	});

	require(!config == (errors > 0));
	require(accepted == (config ? file_count : 0));
	if (config)
		check_config(config);
	config_free(config);
	for (size_t i = 0; i < file_count; i++)
		close(fds[i]);
	remove_files();
	return 0;
}
