# Each of these is about the calls that it lists under NAME.
call_pages = \
	docs/man3/rbk_channel_create.3 docs/man3/rbk_device_context.3 docs/man3/rbk_qp_create_ex.3 \
	docs/man3/rbk_accept.3 docs/man3/rbk_access_parse.3 docs/man3/rbk_cm_create.3 \
	docs/man3/rbk_connect.3 \
	docs/man3/rbk_cq_create.3 docs/man3/rbk_device_query.3 docs/man3/rbk_event_next.3 \
	docs/man3/rbk_file_find.3 docs/man3/rbk_last_error.3 docs/man3/rbk_listen.3 \
	docs/man3/rbk_memory_register.3 \
	docs/man3/rbk_open.3 docs/man3/rbk_pd_create.3 docs/man3/rbk_pool_create.3 \
	docs/man3/rbk_post_send.3 docs/man3/rbk_qp_create.3 docs/man3/rbk_qp_endpoint.3 \
	docs/man3/rbk_region_create.3 docs/man3/rbk_region_describe.3 \
	docs/man3/rbk_region_import_dmabuf.3 \
	docs/man3/rbk_region_open.3 docs/man3/rbk_region_query.3 docs/man3/rbk_region_share.3 \
	docs/man3/rbk_ah_create.3 docs/man3/rbk_srq_create.3 \
	docs/man3/rbk_window_create.3
man_MANS = docs/rdmabrokerctl.1 docs/man3/librdmabroker.3 docs/rdmabroker.conf.5 \
	docs/rdmabrokerd.8 docs/rdmabroker-keeper.8 $(call_pages)
man_sources = $(man_MANS:=.scd)
CLEANFILES += $(man_MANS)
EXTRA_DIST += $(man_sources)

# HY 0 keeps names from being hyphenated, so that a search finds them.
$(man_MANS): $(man_sources) docs/errors.md lib/rdmabroker.h \
		proto/include/rdmabroker-types.h scripts/man-page
	$(AM_V_GEN)$(MKDIR_P) docs/man3 && $(srcdir)/scripts/man-page $(srcdir)/$@.scd >$@.in && \
		{ echo '.nr HY 0' && $(SCDOC); } <$@.in >$@.new && rm $@.in && mv $@.new $@

# Prints the calls of $$page after the first, which has given the page its name.
further_calls = sed -n 's/^rbk_[a-z_]*,\(.*\) - .*/\1/p' $(srcdir)/$$page.scd | tr -d ,

install-data-hook:
	for page in $(call_pages); do for call in $$($(further_calls)); do \
		ln -sf $${page##*/} '$(DESTDIR)$(man3dir)'/$$call.3 || exit; \
	done; done

.PHONY: uninstall-man-links
uninstall-man-links:
	for page in $(call_pages); do for call in $$($(further_calls)); do \
		rm -f '$(DESTDIR)$(man3dir)'/$$call.3; \
	done; done

# By pattern, since a build in the source tree leaves its man pages in the same folder.
.PHONY: dist-pages
dist-pages:
	cp -p $(srcdir)/docs/*.md $(srcdir)/docs/*.svg $(distdir)/docs
