/* The attributes of a device and its port, its GIDs and partition keys, and its files in sysfs. */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "lib/verbs/context.h"
#include "lib/verbs/report.h"

#undef ibv_query_port

#define USUAL_GIDS 32

/* Programs use these, although verbs.h lacks them. */
EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned int index,
			      int *is_roce_v2);
EXPORT const char *ibv_get_sysfs_path(void);
EXPORT int ibv_read_sysfs_file(const char *dir, const char *file, char *text, size_t size);

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	struct ibv_device_attr_ex whole;

	if (rbk_device_attributes(context_current(context), &whole, sizeof(whole)) < 0)
		return rbkv_failed(__func__);
	*attr = whole.orig_attr;
	return 0;
}

/* Gives an errno. */
static int check_port(const char *call, struct ibv_context *context, uint32_t port,
		      struct rbk_device_info *info)
{
	*info = RBK_INIT(rbk_device_info);
	if (rbk_device_query(rbk_context_session(context), rbk_context_device(context), info) < 0)
		return rbkv_failed(call);
	/* An earlier port is down, and has the same tables. libfabric reads those of port 1. */
	return port >= 1 && port <= info->port ? 0 : refuse(call, EINVAL, "there is no such port");
}

/* Its callers have the structure as it was before `flags` was added. */
EXPORT int ibv_query_port(struct ibv_context *context, uint8_t port,
			  struct _compat_ibv_port_attr *attr)
{
	context = context_current(context);
	if (!rbk_context_session(context))
		return rbkv_failed(__func__);
	return verbs_get_ctx(context)->query_port(context, port, (struct ibv_port_attr *)attr,
						  offsetof(struct ibv_port_attr, port_cap_flags2));
}

/* Gives the entries that are not empty, for the caller to free, or NULL. */
static struct ibv_gid_entry *read_gids(const char *call, struct ibv_context *context, size_t *count)
{
	for (size_t capacity = USUAL_GIDS;; capacity = *count) {
		struct ibv_gid_entry *entries = calloc(capacity, sizeof(*entries));
		int result = entries ? rbk_port_gids(context, entries, capacity, count) : 0;

		if (!entries || (result == 0 && *count <= capacity))
			return entries;
		free(entries);
		if (result < 0) {
			rbkv_failed(call);
			return NULL;
		}
	}
}

/* Programs scan the whole table. By rbk_device_gid(), each empty entry would be a logged refusal.
 */
static int read_gid(const char *call, struct ibv_context *context, uint32_t port, uint32_t index,
		    struct ibv_gid_entry *entry)
{
	struct rbk_device_info info;
	size_t count;

	context = context_current(context);
	*entry = (struct ibv_gid_entry){ 0 };
	if (check_port(call, context, port, &info))
		return errno;
	if (index >= info.gid_count)
		return refuse(call, EINVAL, "the index is past the GID table");

	CLEANUP(free_pointer) struct ibv_gid_entry *entries = read_gids(call, context, &count);
	if (!entries)
		return errno;
	for (size_t i = 0; i < count; i++) {
		if (entries[i].gid_index == index) {
			*entry = entries[i];
			return 0;
		}
	}
	return errno = ENODATA;
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry;
	int result = read_gid(__func__, context, port, (uint32_t)index, &entry);

	if (result && result != ENODATA)
		return -1;
	*gid = entry.gid;
	return 0;
}

int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned int index,
		       int *is_roce_v2)
{
	struct ibv_gid_entry entry;
	int result = read_gid(__func__, context, port, index, &entry);

	if (result && result != ENODATA)
		return -1;
	*is_roce_v2 = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
	return 0;
}

static int check_form(const char *call, uint32_t flags, size_t size)
{
	if (flags || size < sizeof(struct ibv_gid_entry))
		return refuse(call, EINVAL, "it has no flags, and needs whole entries");
	return 0;
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
			     struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	if (check_form("ibv_query_gid_ex", flags, size))
		return errno;
	memset(entry, 0, size);
	return read_gid("ibv_query_gid_ex", context, port, index, entry);
}

EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *table,
				    size_t capacity, uint32_t flags, size_t size)
{
	const char *call = "ibv_query_gid_table";
	size_t count;

	if (check_form(call, flags, size))
		return -errno;

	CLEANUP(free_pointer)
	struct ibv_gid_entry *entries = read_gids(call, context_current(context), &count);
	if (!entries)
		return -errno;
	if (count > capacity)
		return -refuse(call, EINVAL, "the table has more entries than there is room for");
	memset(table, 0, count * size);
	for (size_t i = 0; i < count; i++)
		memcpy((char *)table + i * size, &entries[i], sizeof(*entries));
	return (ssize_t)count;
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	struct rbk_device_info info;
	uint16_t value;

	context = context_current(context);
	if (check_port(__func__, context, port, &info) ||
	    AS_MINUS_ONE(rbk_device_pkey(rbk_context_session(context), info.name, (uint32_t)index,
					 &value)))
		return -1;
	*pkey = htobe16(value);
	return 0;
}

EXPORT int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey)
{
	struct rbk_device_info info;
	__be16 found;

	if (check_port(__func__, context_current(context), port, &info))
		return -1;
	for (int index = 0; (uint32_t)index < info.pkey_count; index++) {
		if (ibv_query_pkey(context, port, index, &found) < 0)
			return -1;
		if (found == pkey)
			return index;
	}
	refuse(__func__, ENOENT, "the port has no such partition key");
	return -1;
}

const char *ibv_get_sysfs_path(void)
{
	return "/sys";
}

/* Gives the length of the text, which has lost its last newline, or -1. */
int ibv_read_sysfs_file(const char *dir, const char *file, char *text, size_t size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, file);

	CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, text, MIN(size, INT_MAX));
	if (length > 0 && text[length - 1] == '\n')
		length--;
	if (length >= 0 && (size_t)length == size) {
		errno = EOVERFLOW;
		return -1;
	}
	if (length >= 0)
		text[length] = '\0';
	return (int)length;
}
