/* Text that users type and read: names, sizes and addresses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct error;

/* True for UTF-8 with no control or direction-changing characters. */
bool text_is_printable(const char *text);
/* Copies `text`, with \xNN for each byte that is not printable. It cuts between characters. */
const char *text_escape(char *escaped, size_t size, const char *text);
/* Adds `item` to a list in a buffer, after `separator` unless it is the first. */
void text_append(char *list, size_t size, const char *separator, const char *item);

int name_check(const char *name, const char *field, struct error *error);

/* Reads "4096", "64K", "1.5 GiB" or "0x1000". K, KB and KiB all mean 1024. */
int size_parse(const char *text, const char *field, uint64_t *size, struct error *error);

struct size_text {
	char text[24];
};

/* "1.5 GiB". Use the result in the same statement: size_format(n).text. */
struct size_text size_format(uint64_t size);
