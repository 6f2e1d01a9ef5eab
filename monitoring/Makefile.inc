dist_pkgdata_DATA += monitoring/alerts.yml
EXTRA_DIST += monitoring/alerts-test.yml
