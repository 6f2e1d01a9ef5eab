"""fetch_array.py HOST:PORT: reads the array of share_array.py, and prints its sum."""

import sys

import numpy
import rdmabroker

with rdmabroker.Session() as session, session.connect(sys.argv[1]) as peer:
    region = session.create_region(peer.remote.length)
    peer.read(region, peer.remote)
print(numpy.asarray(region).view(numpy.float64).sum())
