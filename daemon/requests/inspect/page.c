#include "daemon/requests/inspect/page.h"

#include <assert.h>
#include <string.h>

#include "proto/util.h"
#include "proto/wire.h"

/* A message takes more room unpacked than packed, so a page that fits here fits in a packet. */
#define PAGE_BYTES WIRE_MESSAGE_MAX
#define ROW_BYTES_MAX (24 * KIB)

int page_open(struct page *page)
{
	*page = (struct page){ .space = malloc(PAGE_BYTES) };
	return page->space ? 0 : -ENOMEM;
}

void page_close(struct page *page)
{
	free(page->space);
}

bool page_has_room(const struct page *page)
{
	return page->used + ROW_BYTES_MAX <= PAGE_BYTES;
}

bool page_has_spare(const struct page *page)
{
	return page->used + ROW_BYTES_MAX / 4 <= PAGE_BYTES;
}

void *page_allocate(struct page *page, size_t size)
{
	void *start = page->space + page->used;

	page->used += round_up(size, sizeof(uint64_t));
	assert(page->used <= PAGE_BYTES);
	return start;
}

void *page_message(struct page *page, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = page_allocate(page, descriptor->sizeof_message);

	protobuf_c_message_init(descriptor, message);
	return message;
}

char *page_text(struct page *page, const char *text)
{
	size_t size = strlen(text) + 1;

	return memcpy(page_allocate(page, size), text, size);
}
