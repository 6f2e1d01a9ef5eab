#include "keeper/items.h"

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "proto/util.h"

/* Fds that wait to be closed must fit among those that keeper_capacity() leaves spare. */
#define CLOSING_MAX 16

struct item *items;
struct item *next_to_send;

static int closing_pipe[2];
static atomic_uint closing;

/* Freeing a large memfd or a context takes seconds, for which the daemon must not have to wait. */
static void *close_fds(void *unused)
{
	(void)unused;
	for (int fd; read(closing_pipe[0], &fd, sizeof(fd)) == sizeof(fd); closing--)
		close(fd);
	return NULL;
}

static void close_soon(int fd)
{
	if (fd < 0)
		return;
	if (++closing <= CLOSING_MAX && write(closing_pipe[1], &fd, sizeof(fd)) == sizeof(fd))
		return;
	close(fd);
	closing--;
}

void items_start(void)
{
	pthread_t thread;

	if (pipe(closing_pipe) < 0 || (errno = pthread_create(&thread, NULL, close_fds, NULL)))
		err(EXIT_FAILURE, "cannot start");
	pthread_detach(thread);
}

struct item *item_find(uint32_t kind, uint64_t id)
{
	uint64_t key[2] = { store_kind_key(kind), id };
	struct item *item;

	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it reads by bytes */
	HASH_FIND(hh, items, key, sizeof(key), item);
	return item;
}

void item_put(const struct keeper_message *put, int fd)
{
	struct item *item = item_find(put->kind, put->id);

	if (item) {
		close_soon(item->fd);
	} else {
		/* The daemon would believe that it is held. To a new keeper it gives everything. */
		item = calloc(1, sizeof(*item));
		if (!item)
			errx(EXIT_FAILURE, "out of memory");
		item->key[0] = store_kind_key(put->kind);
		item->key[1] = put->id;
		HASH_ADD(hh, items, key, sizeof(item->key), item);
	}
	item->put = *put;
	item->fd = fd;
}

void item_remove(struct item *item)
{
	if (!item)
		return;
	if (next_to_send == item)
		next_to_send = item->hh.next;
	HASH_DEL(items, item);
	close_soon(item->fd);
	free(item);
}

int items_send(int socket)
{
	for (; next_to_send; next_to_send = next_to_send->hh.next) {
		int result = keeper_send(socket, &next_to_send->put, next_to_send->fd);

		if (result < 0)
			return result;
	}
	return 0;
}

bool items_matter(void)
{
	return HASH_COUNT(items) > (item_find(STORE_STATE, 0) != NULL);
}

void items_count_kept(uint64_t *count, uint64_t *bytes)
{
	struct stat file;

	*count = *bytes = 0;
	for (const struct item *item = items; item; item = item->hh.next)
		if (item->put.kind == STORE_KEPT && fstat(item->fd, &file) == 0) {
			++*count;
			*bytes += (uint64_t)file.st_blocks * S_BLKSIZE;
		}
}
