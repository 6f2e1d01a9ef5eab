#include "client/cli/progress.h"

#include "proto/text.h"
#include "proto/util.h"

#define FIRST_DRAW_MS 1000
#define REDRAW_MS 200
#define LINE_WIDTH 56

/* There is one stderr, so there is one line. */
static struct progress {
	bool enabled;
	bool drawn;
	uint64_t total;
	uint64_t done;
	uint64_t began_ms;
	uint64_t next_draw_ms;
} progress;

static void draw(uint64_t now_ms)
{
	double seconds = (double)MAX(now_ms - progress.began_ms, 1) / 1000;
	uint64_t rate = (uint64_t)((double)progress.done / seconds);
	char share[48] = "";
	char line[128];

	if (progress.total && progress.done <= progress.total)
		snprintf(share, sizeof(share), " of %s (%u%%)", size_format(progress.total).text,
			 (unsigned int)(100 * (double)progress.done / (double)progress.total));
	snprintf(line, sizeof(line), "%s%s, %s/s", size_format(progress.done).text, share,
		 size_format(rate).text);
	fprintf(stderr, "\r%-*s", LINE_WIDTH, line);
	progress.drawn = true;
	progress.next_draw_ms = now_ms + REDRAW_MS;
}

void progress_begin(uint64_t total)
{
	uint64_t now_ms = monotonic_ms();

	progress = (struct progress){ .enabled = isatty(STDERR_FILENO),
				      .total = total,
				      .began_ms = now_ms,
				      .next_draw_ms = now_ms + FIRST_DRAW_MS };
}

void progress_add(uint64_t bytes)
{
	if (!progress.enabled)
		return;

	uint64_t now_ms = monotonic_ms();

	progress.done += bytes;
	if (now_ms >= progress.next_draw_ms)
		draw(now_ms);
}

void progress_end(void)
{
	if (progress.drawn) {
		draw(monotonic_ms());
		fputc('\n', stderr);
	}
	progress = (struct progress){ 0 };
}
