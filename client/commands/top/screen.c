#include "client/commands/top/screen.h"

#include <curses.h>
#include <limits.h>
#include <poll.h>
#include <string.h>

#include "client/commands/top/frame.h"

#define CONTROL(letter) ((letter) & 0x1f)

static SCREEN *terminal;

bool screen_open(void)
{
	const char *kind = getenv("TERM");

	/* It fails for a kind of terminal that it does not know. */
	if (!isatty(STDOUT_FILENO) || !kind || strcmp(kind, "dumb") == 0 ||
	    !(terminal = newterm(kind, stdout, stdin)))
		return false;
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	return true;
}

void screen_close(void)
{
	if (terminal && !isendwin())
		endwin();
}

/* The head and the footer leave this many lines for domains. */
static int page_rows(const struct screen *screen)
{
	return MAX(1, LINES - screen->head_lines - 1);
}

/* What wraps into the next line is overwritten by that line, since they go from top to bottom. */
static void put_line(int y, const char *text, attr_t style)
{
	if (move(y, 0) == ERR)
		return;
	clrtobot();
	addstr(text);
	mvchgat(y, 0, -1, style, 0, NULL);
}

static void draw_frame(struct screen *screen, char *text)
{
	int rows = -screen->head_lines;
	int y = 0;

	for (const char *at = text; (at = strchr(at, '\n')); at++)
		rows++;
	screen->first_row = MAX(0, MIN(screen->first_row, rows - page_rows(screen)));
	for (int row = -screen->head_lines; text && row < screen->first_row + page_rows(screen);
	     row++) {
		const char *line = strsep(&text, "\n");

		if (row < 0 || row >= screen->first_row)
			put_line(y++, line, row == -1 ? A_REVERSE : A_NORMAL);
	}

	char footer[128];
	snprintf(footer, sizeof(footer), "q quit  < > sort: %s  up, down: rows %d-%d of %d",
		 frame_heading(screen->order), MIN(rows, screen->first_row + 1),
		 MIN(rows, screen->first_row + page_rows(screen)), rows);
	if (LINES > screen->head_lines + 1)
		put_line(LINES - 1, footer, A_DIM);
}

static void draw(struct screen *screen, struct sample *sample)
{
	CLEANUP(free_pointer) char *text = NULL;
	size_t size;

	erase();
	if (sample->taken_ms) {
		FILE *stream = open_memstream(&text, &size);

		screen->head_lines = frame_head_lines(sample);
		frame_sort(sample, screen->order);

		int status = stream ? frame_print(stream, sample, (size_t)COLS) : -1;
		if (stream && fclose(stream) == 0 && !status)
			draw_frame(screen, text);
		else
			addstr("out of memory");
	} else {
		/* The failure may have been reported on this terminal too. */
		clear();
		printw("Waiting for the daemon; q quits.\n\n%s", screen->problem);
	}
	refresh();
}

static void take_key(struct screen *screen, int key)
{
	if (key == '<' || key == KEY_LEFT)
		screen->order = MAX(screen->order - 1, SORT_BY_NAME);
	else if (key == '>' || key == KEY_RIGHT)
		screen->order = MIN(screen->order + 1, FIGURE_COUNT - 1);
	else if (key == KEY_UP || key == KEY_PPAGE)
		screen->first_row -= key == KEY_UP ? 1 : page_rows(screen);
	else if (key == KEY_DOWN || key == KEY_NPAGE)
		screen->first_row += key == KEY_DOWN ? 1 : page_rows(screen);
	else if (key == CONTROL('L'))
		clearok(curscr, true);
}

bool screen_show_until(struct screen *screen, struct sample *sample, uint64_t deadline_ms)
{
	/* Any other input is not meant for us, and may never end. */
	struct pollfd keys = { .fd = isatty(STDIN_FILENO) ? STDIN_FILENO : -1, .events = POLLIN };
	uint64_t now_ms;

	do {
		for (int key; keys.fd >= 0 && (key = getch()) != ERR; take_key(screen, key))
			if (key == 'q' || key == 'Q')
				return false;
		draw(screen, sample);
		now_ms = monotonic_ms();
		/* A change of size interrupts it. */
		poll(&keys, 1, (int)MIN(deadline_ms - MIN(now_ms, deadline_ms), INT_MAX));
		if (keys.revents & ~POLLIN)
			return false;
	} while (monotonic_ms() < deadline_ms);
	return true;
}
