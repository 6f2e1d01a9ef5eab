man_MANS = docs/rdmabrokerctl.1 docs/librdmabroker.3 docs/rdmabroker.conf.5 docs/rdmabrokerd.8 \
	docs/rdmabroker-keeper.8
CLEANFILES += $(man_MANS)

make_man_page = $(AM_V_GEN)$(MKDIR_P) docs && $(SCDOC) <$(srcdir)/$@.scd >$@.new && mv $@.new $@

docs/rdmabrokerctl.1: docs/rdmabrokerctl.1.scd
	$(make_man_page)
docs/librdmabroker.3: docs/librdmabroker.3.scd
	$(make_man_page)
docs/rdmabroker.conf.5: docs/rdmabroker.conf.5.scd
	$(make_man_page)
docs/rdmabrokerd.8: docs/rdmabrokerd.8.scd
	$(make_man_page)
docs/rdmabroker-keeper.8: docs/rdmabroker-keeper.8.scd
	$(make_man_page)

# By pattern, since a build in the source tree leaves its man pages in the same folder.
dist-hook:
	$(MKDIR_P) $(distdir)/docs
	cp -p $(srcdir)/docs/*.md $(srcdir)/docs/*.scd $(srcdir)/docs/*.svg $(distdir)/docs
