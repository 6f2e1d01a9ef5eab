"""share_array.py HOST:PORT: lets one peer read an array. fetch_array.py is that peer."""

import sys

import numpy
import rdmabroker

with rdmabroker.Session() as session, session.listen(sys.argv[1]) as listener:
    region = session.create_region(8 * 1_000_000, rdmabroker.Access.REMOTE_READ)
    array = numpy.asarray(region).view(numpy.float64)
    array[:] = numpy.arange(len(array))
    print(listener.address, flush=True)
    with listener.next().share(region) as peer:  # it can read this region, and reach nothing else
        peer.wait_closed()
