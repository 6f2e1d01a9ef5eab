/* Temporary files, which every user can reach. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A path in a directory that is empty when the test starts. "" gives the directory. */
const char *scratch_path(const char *name);
/* Writes a file there, and returns its path. */
const char *scratch_file(const char *name, const void *bytes, size_t length);
/* The bytes, with a zero after them. `length` may be NULL. */
char *read_file(const char *path, size_t *length);
bool file_exists(const char *path);

/* For the support code: the run's directory, whose "test" and "logs" are emptied for each test. */
const char *run_path(const char *name);
void scratch_create(void);
void scratch_reset(void);
void scratch_remove(void);
