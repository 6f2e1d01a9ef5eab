"""The same operations as coroutines."""

import asyncio
import os

import rdmabroker
from support import MIB, READ_WRITE, TestCase, once


class Asyncio(TestCase):
    def test_one_loop_serves_and_fetches(self):
        data = os.urandom(4096)
        region, listener = self.filled(data, READ_WRITE), self.listen()

        async def serve():
            async for request in listener:
                with await request.share_async(region, READ_WRITE) as peer:
                    await peer.wait_closed_async()
                listener.close()

        async def fetch():
            local = self.session.create_region(len(data))
            with await self.session.connect_async(listener.address, depth=2) as peer:
                await asyncio.gather(*(
                    peer.read_batch_async(local, peer.remote, [(at + i, at + i, 128) for i in range(0, 1024, 128)])
                    for at in range(0, len(data), 1024)))
                self.assertEqual(bytes(local), data)
                await peer.write_async(self.filled(b"done"), peer.remote)
                self.assertEqual(bytes(region)[:4], b"done")

        async def main():
            await asyncio.gather(serve(), fetch())

        asyncio.run(main())

    def test_only_cancelling_what_has_begun_closes_the_connection(self):
        connection, batch = self.endless()

        async def main():
            reading = asyncio.create_task(connection.read_batch_async(*batch))
            while not memoryview(batch[0])[0]:
                await asyncio.sleep(0.001)
            with self.fails("timeout"):
                await connection.read_async(*batch[:2], timeout=0.001)
            with self.fails("in-use"):
                connection.read(*batch[:2])
            self.assertFalse(connection.closed)
            queued = asyncio.create_task(connection.read_async(*batch[:2]))
            await asyncio.sleep(0.001)
            reading.cancel()
            with self.assertRaises(rdmabroker.Closed):
                await queued
            self.assertTrue(reading.cancelled())

        asyncio.run(main())

    @once
    def test_reads_that_never_wait_let_other_tasks_run(self):
        local, remote = self.session.create_region(MIB), self.filled(b"1" * MIB, READ_WRITE)
        connection, _other_end = self.session.pair(READ_WRITE, depth=1024)
        descriptor = remote.descriptor

        async def turns_during(work):
            task, turns = asyncio.create_task(work), 0
            while not task.done():
                await asyncio.sleep(0)
                turns += 1
            task.result()
            return turns

        async def short_reads():
            for _ in range(1000):
                await connection.read_async(local, descriptor, length=8)

        async def main():
            await short_reads()  # until the keys are granted
            self.assertGreaterEqual(await turns_during(short_reads()), 1000)
            self.assertGreater(await turns_during(
                connection.read_batch_async(local, descriptor, [(0, 0, MIB)] * 1024)), 10)

        asyncio.run(main())

    @once
    def test_a_cancelled_wait_loses_no_request(self):
        listener = self.listen()

        async def main():
            with self.assertRaises(TimeoutError):
                await asyncio.wait_for(listener.next_async(), 0.01)
            connecting = asyncio.create_task(self.session.connect_async(listener.address))
            with await (await listener.next_async()).accept_async(data=b"hello"):
                self.assertEqual((await connecting).data[:5], b"hello")

        asyncio.run(main())

    @once
    def test_a_connection_of_a_closed_session_has_ended(self):
        a, b = self.session.pair()
        self.session.close()
        asyncio.run(a.wait_closed_async())
