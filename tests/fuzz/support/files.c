#include "tests/fuzz/support/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/fuzz/support/fuzz.h"

#define USUAL_SIZE (64 * KIB)

bool files_allow_own_memory;

static int reopen(int fd, int mode)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return open(path, mode | O_CLOEXEC);
}

static int open_memfd(const Fuzz__File *file)
{
	CLEANUP(close_fd) int fd = memfd_create("file", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	require(write(fd, file->content.data, file->content.len) == (ssize_t)file->content.len);
	require(ftruncate(fd, file->size ? file->size % (4 * USUAL_SIZE) : USUAL_SIZE) == 0);
	if (file->kind != FUZZ__FILE__KIND__UNSEALED_MEMFD)
		require(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
	switch (file->kind) {
	case FUZZ__FILE__KIND__FROZEN_MEMFD:
		require(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE) == 0);
		return take_fd(&fd);
	case FUZZ__FILE__KIND__READ_ONLY_MEMFD:
		return reopen(fd, O_RDONLY);
	case FUZZ__FILE__KIND__WRITE_ONLY_MEMFD:
		return reopen(fd, O_WRONLY);
	default:
		return take_fd(&fd);
	}
}

int file_open(const Fuzz__File *file)
{
	static const Fuzz__File usual = FUZZ__FILE__INIT;
	int ends[2];

	file = file ? file : &usual;
	if (file->kind == FUZZ__FILE__KIND__EVENTFD)
		return eventfd(file->size, EFD_CLOEXEC | EFD_NONBLOCK);
	if (file->kind == FUZZ__FILE__KIND__OWN_MAPPINGS && files_allow_own_memory)
		return open("/proc/self/smaps", O_RDONLY | O_CLOEXEC);
	if (file->kind == FUZZ__FILE__KIND__OWN_MEMORY && files_allow_own_memory)
		return open("/proc/self/mem", O_RDWR | O_CLOEXEC);
	if (file->kind != FUZZ__FILE__KIND__SOCKET)
		return open_memfd(file);
	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
	close(ends[1]);
	return ends[0];
}

void file_attach(struct wire_fds *fds, const Fuzz__File *file)
{
	if (fds->count < WIRE_FDS_MAX)
		require((fds->fd[fds->count++] = file_open(file)) >= 0);
}

struct damage damage_from_step(const Fuzz__Damage *step)
{
	struct damage damage = { step->at, MIN(step->bytes.len, sizeof(damage.bytes)),
				 .length = step->length };

	if (damage.count)
		memcpy(damage.bytes, step->bytes.data, damage.count);
	return damage;
}

size_t damage_apply(struct damage damage, uint8_t *bytes, size_t length, size_t capacity)
{
	size_t wanted = damage.length ? MIN(damage.length, capacity) : length;

	/* Each pair of these is a field that no message has, so padding can still be read. */
	for (size_t at = length; at < wanted; at++)
		bytes[at] = 15 << 3;
	for (size_t i = 0; wanted && i < damage.count; i++)
		bytes[(damage.at + i) % wanted] = damage.bytes[i];
	return wanted;
}
