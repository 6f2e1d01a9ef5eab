/* Loading a configuration from memory. */
#pragma once

#include <string.h>
#include <sys/mman.h>

#include "daemon/config/config.h"
#include "proto/text.h"
#include "tests/runner/test.h"

struct reading {
	struct config *config;
	size_t count;
	char errors[8192]; /* one to a line */
};

static inline void note_error(void *argument, const char *error)
{
	struct reading *reading = argument;

	reading->count++;
	text_append(reading->errors, sizeof(reading->errors), "\n", error);
}

/* The result lasts until the next call. */
static inline struct reading *read_source(struct config_source source)
{
	static struct reading reading;

	config_free(reading.config);
	reading = (struct reading){ 0 };
	source.report = note_error;
	source.argument = &reading;
	reading.config = config_load(&source);
	assert_true(!reading.config == (reading.count > 0));
	return &reading;
}

static inline struct reading *read_bytes(const void *bytes, size_t length)
{
	CLEANUP(close_fd) int fd = memfd_create("config", MFD_CLOEXEC);
	char path[32];

	assert_int_equal(write(fd, bytes, length), length);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return read_source((struct config_source){ .path = path });
}

static inline const struct config *clean(const struct reading *reading)
{
	assert_string_equal(reading->errors, "");
	return reading->config;
}

static inline const struct config *load(const char *text)
{
	return clean(read_bytes(text, strlen(text)));
}

static inline void assert_only(const struct reading *reading, unsigned line, const char *words)
{
	char place[16];

	snprintf(place, sizeof(place), line ? ":%u: " : ": ", line);
	if (reading->count != 1 || !strstr(reading->errors, place) ||
	    !strstr(reading->errors, words))
		fail_msg("wanted only \"%s\" on line %u, and got:\n%s", words, line,
			 reading->errors);
}

static inline void assert_config_error(const char *text, unsigned line, const char *words)
{
	assert_only(read_bytes(text, strlen(text)), line, words);
}

/* `head`, and then `item` as a format for each number from 1 to `count`. */
static inline const char *repeated(const char *head, const char *item, unsigned count)
{
	static char text[128 * KIB];
	char *end = stpcpy(text, head);

	for (unsigned i = 1; i <= count; i++)
		end += sprintf(end, item, i);
	return text;
}
