/* LEGACY */
#pragma once

#include <stdbool.h>

struct context;
struct cq;
struct hold;
struct listener;
struct mw;
struct pd;
struct qp;
struct rbk_private_data;
struct region;
struct registration;
struct session;
struct session_pd;
struct share;
struct window;

void save_pd(struct pd *pd);
void save_session_pd(struct session_pd *own);
void save_region(struct region *region);
void save_share(struct share *share);
void save_registration(struct registration *registration);
void save_hold(struct hold *hold);
void save_window(struct window *window);
/* Has the keeper end it in time if the daemon does not. False if out of memory. */
bool save_deadline(struct window *window);
void save_mw(struct mw *mw);
