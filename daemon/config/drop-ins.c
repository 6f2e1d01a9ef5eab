/* Joins the main file and its drop-in files into one text. */
#include <dirent.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/array.h"
#include "daemon/config/sections.h"
#include "proto/text.h"

struct joined {
	char *text;
	size_t length;
	size_t room;
	unsigned int lines;
};

/* It takes the path, which is NULL if memory ran out. */
static void add_file(struct joined *joined, char *path, bool optional, struct config_errors *errors)
{
	errors->reading = path;
	if (!path) {
		config_error(errors, 0, "out of memory");
		return;
	}
	errors->files[errors->file_count++] = (struct config_file){ path, joined->lines + 1 };

	CLEANUP(free_pointer)
	char *text = config_file_read(path, optional, joined->lines + 1, errors);
	if (!text)
		return;

	size_t length = strlen(text) + 1;
	if (joined->length + length > CONFIG_TOTAL_MAX) {
		config_error(errors, 0,
			     "with this file the configuration is past its limit of %s; remove "
			     "some files",
			     size_format(CONFIG_TOTAL_MAX).text);
	} else if (!array_reserve(&joined->text, joined->length, &joined->room,
				  joined->length + length + 1)) {
		config_error(errors, 0, "out of memory");
	} else {
		text[length - 1] = '\n';
		*(char *)mempcpy(joined->text + joined->length, text, length) = '\0';
		joined->length += length;
		for (size_t i = 0; i < length; i++)
			joined->lines += text[i] == '\n';
	}
}

/* This leaves out what editors and dpkg leave behind, and a ConfigMap's "..data". */
static int is_drop_in(const struct dirent *entry)
{
	return fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static void add_drop_in(struct joined *joined, const char *dir, const char *name,
			struct config_errors *errors)
{
	struct stat status;
	char *path;

	if (asprintf(&path, "%s/%s", dir, name) < 0)
		path = NULL;
	/* A link that leads nowhere is an error: without its file, a client could get too much. */
	if (path && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		free(path);
	else
		add_file(joined, path, false, errors);
}

char *config_files_read(struct config_errors *errors)
{
	const struct config_source *source = errors->source;
	CLEANUP(free_pointer) struct dirent **entries = NULL;
	struct joined joined = { 0 };
	char dir[PATH_MAX];

	snprintf(dir, sizeof(dir), "%s.d", source->path);

	int count = scandir(dir, &entries, is_drop_in, by_name);
	int failure = count < 0 && errno != ENOENT ? errno : 0;

	errors->files = calloc(1 + (size_t)MAX(count, 0), sizeof(*errors->files));
	add_file(&joined, errors->files ? strdup(source->path) : NULL, source->optional, errors);
	errors->reading = dir;
	if (failure && !errors->count)
		config_error(errors, 0, "cannot list it: %s; check the path and its permissions",
			     strerror(failure));
	if (count > DROP_INS_MAX)
		config_error(errors, 0, "it has %d files, and the limit is %d; join some of them",
			     count, DROP_INS_MAX);
	for (int i = 0; i < count; i++) {
		if (!errors->count)
			add_drop_in(&joined, dir, entries[i]->d_name, errors);
		free(entries[i]);
	}
	errors->reading = NULL;
	if (!errors->count)
		return joined.text;
	free(joined.text);
	return NULL;
}
