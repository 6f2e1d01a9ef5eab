#include "tests/support/procfs.h"

#include <dirent.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "tests/support/check.h"
#include "tests/support/defer.h"
#include "tests/support/settings.h"

static struct dirent *next_entry(DIR *directory)
{
	struct dirent *entry;

	while ((entry = readdir(directory)) && entry->d_name[0] == '.')
		continue;
	return entry;
}

static DIR *open_process(pid_t pid, const char *name)
{
	DIR *directory = opendir(format("/proc/%d/%s", pid, name));

	if (!directory)
		fail_test("cannot list /proc/%d/%s: %s", pid, name, strerror(errno));
	return directory;
}

unsigned count_fds(pid_t pid)
{
	DIR *directory = open_process(pid, "fd");
	unsigned count = 0;

	while (next_entry(directory))
		count++;
	closedir(directory);
	return count;
}

unsigned find_fds(pid_t pid, const char *prefix, const char **path)
{
	DIR *directory = open_process(pid, "fd");
	unsigned count = 0;

	for (const struct dirent *entry; (entry = next_entry(directory));) {
		char target[64] = "";

		if (readlinkat(dirfd(directory), entry->d_name, target, sizeof(target) - 1) < 0 ||
		    strncmp(target, prefix, strlen(prefix)) != 0)
			continue;
		if (!count++ && path)
			*path = format("/proc/%d/fd/%s", pid, entry->d_name);
	}
	closedir(directory);
	return count;
}

/* NULL if the thread is gone. */
static const char *status_field(const char *thread, const char *key)
{
	FILE *file = fopen(format("/proc/%s/status", thread), "re");
	size_t length = strlen(key);
	const char *value = NULL;
	char line[256];

	if (!file)
		return NULL;
	while (!value && fgets(line, sizeof(line), file))
		if (!strncmp(line, key, length) && line[length] == ':')
			value = format("%s", line + length + strspn(line + length, ": \t"));
	fclose(file);
	return value;
}

unsigned count_shared_mappings(pid_t pid)
{
	FILE *maps = fopen(format("/proc/%d/maps", pid), "re");
	unsigned count = 0;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, "-s ") || strstr(line, "/memfd:") ||
			 strstr(line, "/dev/infiniband/");
	fclose(maps);
	return count;
}

uint64_t status_number(pid_t pid, const char *key)
{
	const char *value = status_field(format("%d", pid), key);

	if (!value)
		fail_test("process %d has no %s", pid, key);
	return strtoull(value, NULL, 10);
}

uint64_t count_sleeps(pid_t pid)
{
	DIR *threads = open_process(pid, "task");
	uint64_t count = 0;

	for (struct dirent *thread; (thread = next_entry(threads));) {
		const char *value = status_field(thread->d_name, "voluntary_ctxt_switches");

		count += value ? strtoull(value, NULL, 10) : 0;
	}
	closedir(threads);
	return count;
}

bool threads_are(pid_t pid, char state)
{
	DIR *threads = open_process(pid, "task");
	bool all = true;

	for (struct dirent *thread; all && (thread = next_entry(threads));) {
		const char *value = status_field(thread->d_name, "State");

		all = value && *value == state;
	}
	closedir(threads);
	return all;
}

static bool stays_asleep(pid_t pid, uint64_t *sleeps)
{
	uint64_t before = *sleeps;

	*sleeps = threads_are(pid, 'S') ? count_sleeps(pid) : UINT64_MAX;
	return *sleeps == before && before != UINT64_MAX;
}

void await_quiet(pid_t pid)
{
	uint64_t sleeps = UINT64_MAX;

	wait_until(stays_asleep(pid, &sleeps));
}

struct span {
	const char *at;
	const char *end;
};

/* Takes the next netlink attribute of this type from `list`. Its `at` is NULL if there is none. */
static struct span take_attribute(struct span *list, int type)
{
	while (list->end - list->at >= NLA_HDRLEN) {
		const struct nlattr *attribute = (const void *)list->at;
		struct span payload = { list->at + NLA_HDRLEN, list->at + attribute->nla_len };

		list->at += NLA_ALIGN(attribute->nla_len);
		if ((attribute->nla_type & NLA_TYPE_MASK) == type)
			return payload;
	}
	return (struct span){ 0 };
}

static struct span find_attribute(struct span list, int type)
{
	struct span payload = take_attribute(&list, type);

	assert_non_null(payload.at);
	return payload;
}

static uint64_t add_up(struct span summary, const char *kind)
{
	uint64_t total = 0, count;
	struct span entry;

	while ((entry = take_attribute(&summary, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY)).at) {
		const char *name = find_attribute(entry, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME).at;

		memcpy(&count, find_attribute(entry, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR).at,
		       sizeof(count));
		if (!kind || !strcmp(name, kind))
			total += count;
	}
	return total;
}

uint64_t count_kernel_objects(const char *device, const char *kind)
{
	CLEANUP(close_fd) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
	struct nlmsghdr buffer[1024] = { {
		.nlmsg_len = NLMSG_HDRLEN,
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_GET),
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
	} };

	assert_sys(send(fd, buffer, NLMSG_HDRLEN, 0));
	for (;;) {
		ssize_t length = assert_sys(recv(fd, buffer, sizeof(buffer), 0));

		for (struct nlmsghdr *message = buffer; NLMSG_OK(message, length);
		     message = NLMSG_NEXT(message, length)) {
			struct span list = { NLMSG_DATA(message),
					     (char *)message + message->nlmsg_len };

			if (message->nlmsg_type < NLMSG_MIN_TYPE)
				fail_test("the kernel lists no device %s", device);
			if (!strcmp(find_attribute(list, RDMA_NLDEV_ATTR_DEV_NAME).at, device))
				return add_up(find_attribute(list, RDMA_NLDEV_ATTR_RES_SUMMARY),
					      kind);
		}
	}
}

uint64_t count_own_kernel_objects(void)
{
	unsigned needs = NEEDS_VERBS | NEEDS_GUEST;

	return (test_offers() & needs) == needs ? count_kernel_objects(test_device(), NULL) : 0;
}
