"""Makes the kept region NAME, maps it and writes TEXT there: client.py NAME TEXT.

It needs only the module that `protoc --python_out` makes from rdmabroker.proto.
"""
import itertools
import json
import mmap
import os
import socket
import sys

import rdmabroker_pb2 as rbk

LOCAL_WRITE, REMOTE_READ = 1, 4
request_ids = itertools.count(1)


def call(broker, **body):
    request = rbk.Request(id=next(request_ids), **body)
    broker.send(request.SerializeToString())
    packet, fds, _, _ = socket.recv_fds(broker, 65536, 4)
    reply = rbk.Reply.FromString(packet)
    if reply.id != request.id or reply.HasField("error"):
        sys.exit(f"the daemon answered: {reply}")
    return reply, fds


def main(name, text):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as broker:
        broker.connect(os.path.join(os.environ["RDMABROKER_DIR"], "broker.sock"))
        call(broker, hello=rbk.Hello(version=1))
        create = rbk.CreateRegion(
            length=4096, access=LOCAL_WRITE | REMOTE_READ, name=name, keep=True
        )
        reply, (memfd,) = call(broker, create_region=create)
        region = reply.region
        with mmap.mmap(memfd, region.length, offset=region.offset) as memory:
            memory.write(text.encode())
        print(json.dumps({"address": region.address, "rkey": region.keys.rkey}))


if __name__ == "__main__":
    main(*sys.argv[1:])
