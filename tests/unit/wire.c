#include "proto/wire.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/util.h"
#include "tests/runner/test.h"

static uint8_t buffer[WIRE_MESSAGE_MAX + 1];
static struct wire_fds received;
static int sender, receiver;

static void connect_sockets(void)
{
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	sender = ends[0];
	receiver = ends[1];
}

/* Sends copies of a pipe's writing end. The end that it returns shows when all are closed. */
static int send_with_pipe(size_t length, size_t copies)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(16 * sizeof(int))];
	} control = { .header = { .cmsg_len = CMSG_LEN(copies * sizeof(int)),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS } };
	struct msghdr packet = { .msg_iov = &(struct iovec){ buffer, length },
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = CMSG_SPACE(copies * sizeof(int)) };
	int ends[2];

	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
	for (size_t i = 0; i < copies; i++)
		memcpy(control.space + CMSG_LEN(i * sizeof(int)), &ends[1], sizeof(int));
	assert_int_equal(sendmsg(sender, &packet, 0), length);
	close(ends[1]);
	return ends[0];
}

static bool has_writer(int pipe)
{
	return read(pipe, buffer, 1) != 0;
}

TEST(each_message_is_one_packet)
{
	Rbk__Request request = RBK__REQUEST__INIT;

	connect_sockets();
	for (request.id = 1; request.id <= 2; request.id++)
		assert_int_equal(wire_send(sender, &request.base, NULL), 0);
	assert_int_equal(wire_receive(receiver, buffer, &received), 2);
	assert_memory_equal(buffer, "\x08\x01", 2);
	assert_int_equal(wire_receive(receiver, buffer, &received), 2);
	assert_memory_equal(buffer, "\x08\x02", 2);
	assert_int_equal(wire_receive(receiver, buffer, &received), -EAGAIN);
	close(sender);
	assert_int_equal(wire_receive(receiver, buffer, &received), 0);
}

TEST(fds_arrive_with_their_own_message_and_close_on_exec)
{
	int ends[2];

	connect_sockets();
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(wire_send_bytes(sender, "a", 1, NULL), 0);
	assert_int_equal(
		wire_send_bytes(sender, "b", 1, &(struct wire_fds){ 2, { ends[0], ends[1] } }), 0);
	assert_int_equal(wire_receive(receiver, buffer, &received), 1);
	assert_int_equal(received.count, 0);
	assert_int_equal(wire_receive(receiver, buffer, &received), 1);
	assert_int_equal(received.count, 2);
	assert_int_equal(fcntl(received.fd[0], F_GETFD), FD_CLOEXEC);
	assert_int_equal(write(received.fd[1], "x", 1), 1);
	assert_int_equal(read(ends[0], buffer, 8), 1);
}

TEST(the_most_fds_arrive_and_can_be_closed)
{
	connect_sockets();
	int pipe = send_with_pipe(1, WIRE_FDS_MAX);

	assert_int_equal(wire_receive(receiver, buffer, &received), 1);
	assert_int_equal(received.count, WIRE_FDS_MAX);
	assert_true(has_writer(pipe));
	wire_fds_close(&received);
	assert_false(has_writer(pipe));
}

TEST(too_many_fds_are_refused_and_closed)
{
	connect_sockets();
	int pipe = send_with_pipe(1, WIRE_FDS_MAX + 1);

	assert_int_equal(wire_receive(receiver, buffer, &received), -EMFILE);
	assert_int_equal(received.count, 0);
	assert_false(has_writer(pipe));
}

TEST(an_oversized_packet_is_consumed_and_its_fds_closed)
{
	connect_sockets();
	int pipe = send_with_pipe(WIRE_MESSAGE_MAX + 1, 1);

	assert_int_equal(wire_receive(receiver, buffer, &received), -EMSGSIZE);
	assert_false(has_writer(pipe));
	assert_int_equal(wire_receive(receiver, buffer, &received), -EAGAIN);
}

TEST(an_empty_packet_leaves_no_fd_open)
{
	connect_sockets();
	int pipe = send_with_pipe(0, 1);

	assert_int_equal(wire_receive(receiver, buffer, &received), 0);
	assert_false(has_writer(pipe));
}

TEST(a_message_may_have_64_kib_and_no_more)
{
	Rbk__Connected message = RBK__CONNECTED__INIT;
	const size_t tag_and_length = 4;

	connect_sockets();
	message.private_data = (ProtobufCBinaryData){ 65536 - tag_and_length, buffer };
	assert_int_equal(wire_send(sender, &message.base, NULL), 0);
	assert_int_equal(wire_receive(receiver, buffer, &received), 65536);
	message.private_data.len++;
	assert_int_equal(wire_send(sender, &message.base, NULL), -EMSGSIZE);
}

TEST(sending_neither_blocks_nor_raises_sigpipe)
{
	int result;

	connect_sockets();
	while (!(result = wire_send_bytes(sender, buffer, 4096, NULL)))
		continue;
	assert_int_equal(result, -EAGAIN);
	shutdown(receiver, SHUT_RD);
	close(receiver);
	result = wire_send_bytes(sender, buffer, 1, NULL);
	assert_true(result == -EPIPE || result == -ECONNRESET);
	assert_int_equal(wire_send_bytes(sender, buffer, 1, NULL), -EPIPE);
}

TEST(the_runtime_directory_is_the_argument_then_the_variable_then_the_default)
{
	setenv("RDMABROKER_DIR", "/b", 1);
	assert_string_equal(wire_runtime_dir("/a"), "/a");
	assert_string_equal(wire_runtime_dir(NULL), "/b");
	setenv("RDMABROKER_DIR", "", 1);
	assert_string_equal(wire_runtime_dir(""), "/run/rdmabroker");
}

TEST(a_socket_path_is_never_cut_short)
{
	struct sockaddr_un address;
	char dir[sizeof(address.sun_path)] = "";

	assert_int_equal(wire_socket_address(memset(dir, 'd', sizeof(dir) - 3), "s", &address), 0);
	assert_int_equal(wire_socket_address(dir, "ss", &address), -ENAMETOOLONG);
}
