/*
 * How `local` tells a registered mapping from a later one where no userfaultfd can watch it. The
 * client gives the pages advice that a new mapping does not have, and the daemon looks for it.
 */
#pragma once

#include <sys/mman.h>

/* A marked page has the first, and one of the other two. */
#define MARK_ADVICE MADV_DONTDUMP
#define MARK_USUAL_ADVICE MADV_RANDOM
#define MARK_ODD_ADVICE MADV_SEQUENTIAL
/* Huge pages take advice only whole, so marks may reach that far around a range. */
#define MARK_HUGE_PAGE (2ULL << 20)

/* The same, as VmFlags in /proc/PID/smaps shows them. */
#define MARK_FLAG " dd"
#define MARK_USUAL_FLAG " rr"
#define MARK_ODD_FLAG " sr"
