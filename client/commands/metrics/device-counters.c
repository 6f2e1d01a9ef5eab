#include "client/commands/metrics/device-counters.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "client/commands/metrics/exposition.h"
#include "proto/util.h"

#define FOLDER_FILES_MAX 256
#define STATISTIC "device_statistic_total"

/* InfiniBand's standard counters are in words of 4 bytes. Later kernels count bytes for rxe. */
static const struct direction {
	const char *metric;
	const char *help;
	const char *words;
	const char *bytes;
} directions[] = {
	{ "device_transmit_bytes_total", "Bytes that the port has sent, for any program.",
	  "counters/port_xmit_data", "hw_counters/sent_bytes" },
	{ "device_receive_bytes_total", "Bytes that the port has received, for any program.",
	  "counters/port_rcv_data", "hw_counters/rcvd_bytes" },
};

/* Gives -1 for `local`. The daemon calls an adapter's further ports NAME:PORT. */
static int open_port(const Rbk__DeviceInfo *device)
{
	char path[PATH_MAX];

	if (strcmp(device->transport, "memory") == 0)
		return -1;
	snprintf(path, sizeof(path), "/sys/class/infiniband/%.*s/ports/%u",
		 (int)strcspn(device->name, ":"), device->name, device->port);
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A counter that the device lacks fails to read, or reads as "N/A". */
static bool read_number(int folder, const char *name, uint64_t *number)
{
	CLEANUP(close_fd) int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
	char text[32] = "";
	char *end;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		return false;
	*number = strtoull(text, &end, 10);
	return end > text;
}

bool device_counters_bytes(const Rbk__DeviceInfo *device, bool received, uint64_t *bytes)
{
	CLEANUP(close_fd) int port = open_port(device);

	if (port < 0)
		return false;
	if (!read_number(port, directions[received].words, bytes))
		return read_number(port, directions[received].bytes, bytes);
	*bytes *= 4;
	return true;
}

static void write_folder(FILE *out, const Rbk__DeviceInfo *device, const char *name)
{
	CLEANUP(close_fd) int port = open_port(device);
	struct dirent **files = NULL;
	int count = port < 0 ? 0 : scandirat(port, name, &files, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		const char *file = files[i]->d_name;
		char path[PATH_MAX];
		uint64_t number;

		snprintf(path, sizeof(path), "%s/%s", name, file);
		/* lifespan is a setting. */
		if (i < FOLDER_FILES_MAX && strcmp(file, "lifespan") != 0 &&
		    read_number(port, path, &number))
			metric_sample(out, STATISTIC,
				      LABELS("device", device->name, "group", name, "name", file),
				      number);
		free(files[i]);
	}
	free(files);
}

void device_counters_write(FILE *out, const Rbk__Status *daemon)
{
	uint64_t bytes;

	for (size_t i = 0; i < ARRAY_SIZE(directions); i++) {
		metric_declare(out, directions[i].metric, "counter", directions[i].help);
		for (size_t j = 0; j < daemon->n_devices; j++)
			if (device_counters_bytes(daemon->devices[j], i, &bytes))
				metric_sample(out, directions[i].metric,
					      LABELS("device", daemon->devices[j]->name), bytes);
	}
	metric_declare(out, STATISTIC, "counter", "The port's counters, as sysfs has them.");
	for (size_t i = 0; i < daemon->n_devices; i++) {
		write_folder(out, daemon->devices[i], "counters");
		write_folder(out, daemon->devices[i], "hw_counters");
	}
}
