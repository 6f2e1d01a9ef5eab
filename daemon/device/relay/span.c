#include "daemon/device/relay/span.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>

static void append(struct span *span, char *start, uint32_t length, struct own_range *own)
{
	span->parts[span->count++] = (struct span_part){ start, length, own };
	span->length += length;
}

void span_of_bytes(struct span *span, void *start, uint32_t length)
{
	span->count = 0;
	span->length = 0;
	append(span, start, length, NULL);
}

void span_of_list(struct span *span, const struct relay_qp *qp, const struct ibv_sge *sges,
		  uint32_t count, uint32_t wanted, uint32_t access)
{
	span->count = 0;
	span->length = 0;
	for (const struct ibv_sge *sge = sges; sge < sges + count && span->length < wanted; sge++) {
		uint32_t length = (uint32_t)MIN(sge->length, wanted - span->length);
		if (!length)
			continue;

		const struct relay_mr *mr = relay_find_mr(qp, sge->lkey);
		char *start =
			mr && !(access & ~mr->access) ? mr_bytes(mr, sge->addr, length) : NULL;
		if (!start)
			return;
		append(span, start, length, mr->own);
	}
}

struct span_part span_part_at(const struct span *span, uint64_t offset, uint64_t length)
{
	const struct span_part *part = span->parts;

	while (offset >= part->length)
		offset -= part++->length;
	return (struct span_part){ part->start + offset,
				   (uint32_t)MIN(length, part->length - offset), part->own };
}

void span_copy(const struct span *to, uint64_t to_offset, const struct span *from,
	       uint64_t from_offset, uint64_t length)
{
	for (uint64_t done = 0; done < length;) {
		struct span_part target = span_part_at(to, to_offset + done, length - done);
		struct span_part source = span_part_at(from, from_offset + done, target.length);

		memmove(target.start, source.start, source.length);
		done += source.length;
	}
}

static __thread sigjmp_buf *volatile escape;

static void on_bus_error(int number)
{
	if (escape)
		siglongjmp(*escape, 1);
	signal(number, SIG_DFL);
	raise(number);
}

void span_guard_install(void)
{
	struct sigaction action = { .sa_handler = on_bus_error, .sa_flags = SA_NODEFER };

	sigaction(SIGBUS, &action, NULL);
}

bool span_guard(void (*body)(void *), void *argument)
{
	sigjmp_buf here;

	if (sigsetjmp(here, 0)) {
		escape = NULL;
		return false;
	}
	escape = &here;
	body(argument);
	escape = NULL;
	return true;
}
