/* The whole terminal, for frames that replace each other. */
#pragma once

#include "client/commands/top/sample.h"

struct screen {
	int order;
	int head_lines;
	int first_row;	   /* how far it is scrolled */
	char problem[512]; /* shown while there is no sample */
};

/* False, with the terminal untouched, if standard output is none that can do this. */
bool screen_open(void);
/* Leaves the terminal as it was. It does nothing unless the screen is open. */
void screen_close(void);
/* Shows the sample, and follows the keys and the terminal's size. False if the user has quit. */
bool screen_show_until(struct screen *screen, struct sample *sample, uint64_t deadline_ms);
