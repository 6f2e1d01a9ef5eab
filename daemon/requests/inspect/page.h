/* Memory for the messages of one reply, all freed together. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

struct page {
	char *space;
	size_t used;
	const char *domain; /* whose rows a listing is for, or "" for all */
};

int page_open(struct page *page);
void page_close(struct page *page);
/* False once the reply is as large as it should get. One more row always fits. */
bool page_has_room(const struct page *page);
/* Whether an object that has begun can have yet another row. */
bool page_has_spare(const struct page *page);

void *page_allocate(struct page *page, size_t size);
void *page_message(struct page *page, const ProtobufCMessageDescriptor *descriptor);
char *page_text(struct page *page, const char *text);
