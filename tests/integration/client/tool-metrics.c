/* The counters, `metrics --listen`, and the alert rules. */
#include <arpa/inet.h>
#include <signal.h>

#include "tests/integration/client/tool-helpers.h"

/* As in docs/monitoring.md. */
#define CONNECTIONS_MAX 64
#define TEAM_CONFIG format("[domain team]\nusers = %u\nmax-pinned = 1M\n", getuid())
#define REQUEST_LINE "GET /metrics HTTP/1.1\r\n"

/* Of the series, without "rdmabroker_". 0 if there is none. */
static uint64_t value_of(const char *metrics, const char *series)
{
	const char *start = format("\nrdmabroker_%s ", series);
	const char *line = strstr(metrics, start);

	return line ? strtoull(line + strlen(start), NULL, 10) : 0;
}

static const char *metrics(void)
{
	return tool_ok("metrics")->out;
}

static void fail_to_connect(struct rbk_session *session)
{
	assert_true(rbk_connect(make_qp(session), free_address(), NULL, NULL) < 0);
}

static void exceed_quota(struct rbk_session *session)
{
	struct ibv_mr *mr;

	assert_refused(rbk_region_create(session, 2 * MIB, ACCESS_ALL, NULL, &mr), EDQUOT,
		       RBK_E_QUOTA);
}

static void read_with_a_bad_key(struct pair *pair)
{
	pair->b.region.rkey ^= 0x10000;
	assert_access_fails(IBV_WR_RDMA_READ, &pair->a, &pair->b.region);
}

static void transfer(const struct pair *pair, enum ibv_wr_opcode opcode, uint32_t length)
{
	post(&pair->a, make_request(opcode, &pair->a, length, &pair->b.region));
	expect_success(pair->a.qp->send_cq);
}

static void assert_relay_counted(const char *text)
{
	assert_contains(text, "domain_relay_bytes_total{domain=\"team\",operation=\"write\"} 300\n",
			"domain_relay_requests_total{domain=\"team\",operation=\"write\"} 2\n",
			"domain_relay_bytes_total{domain=\"team\",operation=\"read\"} 4000\n",
			"domain_relay_bytes_total{domain=\"team\",operation=\"send\"} 50\n",
			"domain_relay_bytes_total{domain=\"team\",operation=\"receive\"} 50\n",
			"\nrdmabroker_relay_bytes_total{operation=\"write\"} 300\n");
}

TEST(traffic_and_errors_are_counted_by_domain)
{
	use_own_daemon(.config = TEAM_CONFIG);

	bool relayed = test_datapath() == RBK_DATAPATH_RELAY;
	struct pair pair = make_pair(NULL);

	post_receive(&pair.b, 1, 0, 64);
	transfer(&pair, IBV_WR_RDMA_WRITE, 100);
	transfer(&pair, IBV_WR_RDMA_WRITE, 200);
	transfer(&pair, IBV_WR_RDMA_READ, 4000);
	transfer(&pair, IBV_WR_SEND, 50);
	expect_success(pair.b.qp->recv_cq);
	if (relayed)
		assert_relay_counted(metrics());
	read_with_a_bad_key(&pair);
	exceed_quota(pair.a.session);
	fail_to_connect(pair.a.session);
	close_session(pair.a.session);

	/* The domain's context has closed by now, and its counts stay. */
	const char *text = metrics();
	assert_contains(text, "domain_refusals_total{domain=\"team\",code=\"quota\"} 1\n",
			"domain_connection_errors_total{domain=\"team\",code=\"no-listener\"} 1\n",
			"\nrdmabroker_connection_errors_total{code=\"no-listener\"} 1\n");
	assert_int_equal(
		value_of(text, "domain_relay_bytes_total{domain=\"team\",operation=\"write\"}"),
		relayed ? 300 : 0);
	/* On iWARP the peer may only end the connection. */
	if (relayed && strcmp(test_device(), "siw0") != 0)
		assert_contains(text, "domain_completion_errors_total{domain=\"team\",status=\"rem_"
				      "access_err\"} 1\n");
	assert_lacks(text, "status=\"wr_flush_err\"");
	if (strcmp(test_device(), "rxe0") == 0)
		assert_true(value_of(text, "device_statistic_total{device=\"rxe0\",group=\"hw_"
					   "counters\",name=\"sent_pkts\"}") >= 4);
}

TEST(a_users_counts_outlast_their_programs, NEEDS_ONCE)
{
	use_own_daemon();
	assert_status(tool("delete", "absent"), 1);
	assert_status(tool("delete", "absent"), 1);

	const char *name = json_text(json_item(tool_json("errors"), "errors", 0), "domain");
	const char *series =
		format("domain_refusals_total{domain=\"%s\",code=\"no-such-region\"}", name);
	const char *text;

	/* control.sock would bring the domain back. */
	assert_sys(unlink(format("%s/" WIRE_CONTROL_SOCKET, getenv(WIRE_DIR_VARIABLE))));
	wait_until(!strstr(text = metrics(), "\nrdmabroker_domain_sessions{"));
	assert_int_equal(value_of(text, series), 2);
}

TEST(a_named_domains_series_end_with_it, NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon(.config = TEAM_CONFIG);
	struct rbk_session *session = open_session();

	exceed_quota(session);
	close_session(session);
	assert_contains(metrics(), "{domain=\"team\",code=\"quota\"} 1\n");
	assert_sys(truncate(daemon->config_path, 0));
	tool_ok("reload");
	assert_lacks(metrics(), "team");
	assert_int_equal(value_of(metrics(), "refusals_total{code=\"quota\"}"), 1);
}

TEST(listeners_says_who_listens_and_who_was_turned_away, NEEDS_ONCE)
{
	struct rbk_session *session = open_session();
	struct rbk_listener *listener;

	assert_ok(rbk_listen(session, ":0", RBK_OPTS(rbk_listen_opts, .backlog = 1), &listener));

	const char *address = format("127.0.0.1:%u", port_of(rbk_listener_address(listener)));
	struct rbk_session *peer = open_session();
	assert_ok(rbk_connect_async(make_qp(peer), address, NULL, NULL));
	next_request(listener);
	assert_true(rbk_connect(make_qp(peer), address, NULL, NULL) < 0);

	json_object *row =
		json_item(tool_json("listeners", "--device", test_device()), "listeners", 0);
	assert_contains(json_text(row, "command"), "integration");
	assert_int_equal(json_number(row, "waiting"), 1);
	assert_int_equal(json_number(row, "arrived"), 2);
	assert_int_equal(json_number(row, "turned_away"), 1);
	assert_int_equal(json_count(tool_json("show", decimal(json_number(row, "id"))), "holders"),
			 1);
	assert_int_equal(
		json_count(tool_json("show", decimal(json_number(row, "session"))), "listeners"),
		1);
}

static struct server start_exporter(void)
{
	struct process *process = start(TOOL, "metrics", "--listen", "127.0.0.1:0");
	const char *address = process_await_output(process, "127.0.0.1:");

	return (struct server){ process, format("%.*s", (int)strcspn(address, "\n"), address) };
}

static int send_to(const struct server *server, const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons((uint16_t)port_of(server->address)),
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = assert_sys(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));

	assert_sys(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	assert_sys(send(fd, text, strlen(text), MSG_NOSIGNAL));
	return fd;
}

/* All that comes until the server hangs up. */
static const char *reply_on(int fd)
{
	const char *reply = "";
	char part[16384];
	ssize_t length;

	do {
		assert_true(is_readable(fd, WAIT_LIMIT_MS));
		length = read(fd, part, sizeof(part));
		reply = format("%s%.*s", reply, (int)MAX(length, 0), part);
	} while (length > 0);
	close(fd);
	return reply;
}

static const char *ask(const struct server *server, const char *request)
{
	return reply_on(send_to(server, request));
}

static bool scrape_has(const struct server *server, const char *text)
{
	return strstr(ask(server, REQUEST_LINE "\r\n"), text);
}

TEST(the_exporter_outlives_the_daemon_and_says_so, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon();

	daemon_stop(daemon);

	struct server exporter = start_exporter();
	assert_contains(ask(&exporter, REQUEST_LINE "\r\n"), "HTTP/1.1 200",
			"Content-Type: text/plain; version=0.0.4", "\nrdmabroker_up 0\n");
	daemon = start_daemon(.dir = daemon->dir);
	wait_until(scrape_has(&exporter, "\nrdmabroker_up 1\n"));
	daemon_pause(daemon);
	wait_until(scrape_has(&exporter, "\nrdmabroker_up 0\n"));
	daemon_resume(daemon);
	wait_until(scrape_has(&exporter, "\nrdmabroker_device_up{device=\"local\"} 1\n"));
	assert_int_equal(
		count_of(assert_status(process_stop(exporter.process, SIGTERM), 0)->err, "warning"),
		2);
}

TEST(the_exporter_limits_what_its_clients_take, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct server exporter = start_exporter();
	int slow[2 * CONNECTIONS_MAX];

	assert_contains(ask(&exporter, "GET /other HTTP/1.0\r\n\r\n"), " 404 ", "/metrics");
	assert_contains(ask(&exporter, "DELETE /metrics HTTP/1.1\r\n\r\n"), " 501 ");
	assert_contains(ask(&exporter, "nonsense\r\n\r\n"), " 400 ");
	assert_contains(ask(&exporter, REQUEST_LINE "Content-Length: 9\r\n\r\n"), " 413 ");
	assert_lacks(ask(&exporter, format(REQUEST_LINE "X: %9000d\r\n\r\n", 1)), " 200 ");
	assert_lacks(ask(&exporter, "HEAD /metrics HTTP/1.1\r\n\r\n"), "rdmabroker_up");
	assert_complaint(tool("metrics", "--listen", exporter.address), 1, "in use");
	assert_complaint(tool("metrics", "--listen", "127.0.0.1:65536"), 2, "HOST:PORT");

	for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
		slow[i] = send_to(&exporter, REQUEST_LINE);
	assert_true(scrape_has(&exporter, "\nrdmabroker_up 1\n"));
	assert_true(count_fds(exporter.process->pid) < CONNECTIONS_MAX + 16);

	/* It is never idle, so only its age can end it. */
	int last = slow[ARRAY_SIZE(slow) - 1];
	assert_false(is_readable(last, 0));
	wait_until((send(last, "X", 1, MSG_NOSIGNAL), is_readable(last, 500)));
	for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
		assert_string_equal(reply_on(slow[i]), "");
}

static void overrun_a_cq(struct rbk_session *session)
{
	struct ibv_cq *cq = make_cq(session, 1);
	struct end end = make_end(session, RBK_OPTS(rbk_qp_opts, .send_cq = cq, .recv_cq = cq));
	struct end peer = make_end(open_session(), NULL);

	connect_ends(&end, &peer);
	for (int i = 0; i <= cq->cqe; i++)
		post_receive(&end, 1, 0, 8);
	assert_ok(rbk_disconnect(end.qp));
}

static bool prometheus_has(const char *address, const char *query)
{
	return strstr(run("promtool", "query", "instant", format("http://%s", address), query)->out,
		      "=>");
}

TEST(the_alert_rules_pass_their_tests, NEEDS_LOCAL | NEEDS_ONCE)
{
	const char *cases = read_file(source_path("monitoring/alerts-test.yml"), NULL);

	run_ok("promtool", "test", "rules", source_path("monitoring/alerts-test.yml"));
	assert_int_equal(
		count_of(read_file(source_path("monitoring/alerts.yml"), NULL), "- alert:"),
		count_of(cases, "exp_alerts:"));
}

/* Each selector of the rules, with its labels, as one query that needs them all. */
static const char *selectors_of(const char *rules)
{
	const char *query = "vector(1)";

	for (size_t length; (rules = strstr(rules, "rdmabroker_")); rules += length) {
		length = strspn(rules, "abcdefghijklmnopqrstuvwxyz_");
		if (rules[length] == '{')
			length = strcspn(rules, "}") + 1;
		query = format("%s and on() %.*s", query, (int)length, rules);
	}
	return query;
}

TEST(prometheus_scrapes_every_metric_that_the_rules_name, NEEDS_LOCAL | NEEDS_ONCE)
{
	struct daemon *daemon = use_own_daemon(.config = TEAM_CONFIG);
	const char *rules = source_path("monitoring/alerts.yml");
	const char *address = free_address();
	const char *config = format("global: { scrape_interval: 1s, evaluation_interval: 1s }\n"
				    "rule_files: ['%s']\n"
				    "scrape_configs:\n"
				    "  - job_name: rdmabroker\n"
				    "    static_configs: [{ targets: ['%s'] }]\n",
				    rules, start_exporter().address);
	struct pair pair = make_pair(NULL);

	start("prometheus", "--web.listen-address", address, "--storage.tsdb.path",
	      scratch_path("data"), "--config.file",
	      scratch_file("prometheus.yml", config, strlen(config)));
	read_with_a_bad_key(&pair);
	exceed_quota(pair.a.session);
	fail_to_connect(pair.a.session);
	overrun_a_cq(pair.a.session);
	wait_until(prometheus_has(address, "rdmabroker_domain_regions{domain=\"team\"} == 4"));
	wait_until(prometheus_has(address, selectors_of(read_file(rules, NULL))));
	daemon_stop(daemon);
	wait_until(
		prometheus_has(address, "ALERTS{alertname=\"RdmabrokerDown\"} and on() up == 1"));
}
