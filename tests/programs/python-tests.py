#!/usr/bin/python3
"""python-tests.py FOLDER DEVICE INTERFACE [GID]

Runs rdma-core's Python tests from the unpacked package python3-pyverbs in FOLDER. For each it prints
"passed", "skipped", "failed" or "crashed", the test's name and the reason on one line.
"""
import fnmatch
import multiprocessing
import os
import random
import signal
import sys
import unittest

folder, device, interface, *gid = sys.argv[1:]
documents = f"{folder}/usr/share/doc/rdma-core"
sys.path[:0] = [f"{folder}/usr/lib/python3/dist-packages", documents, f"{documents}/tests"]
sys.argv[1:] = ["--dev", device, *(["--gid", *gid] if gid else [])]

import tests  # noqa: E402
from tests.base import RDMATestCase  # noqa: E402


def find_address(case, name, port, index):
    """The suite looks for the interface in a sysfs folder that only PCI devices have."""
    case.args.append([name, port, index, *case.get_ip_mac_address(interface)])


def cases(suite):
    for member in suite:
        yield from cases(member) if isinstance(member, unittest.TestSuite) else [member]


def outcome(case):
    # Many tests pick random sizes. Each device is to get the same ones.
    random.seed(case.id())
    result = unittest.TestResult()
    case.run(result)
    for verdict, found in ("failed", result.errors + result.failures), ("skipped", result.skipped):
        if found:
            return verdict, " | ".join(line.strip() for line in found[0][1].splitlines()[-5:])
    return "passed", ""


def run_from(chosen, done):
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for case in chosen[done.value:]:
        signal.alarm(90)
        verdict, reason = outcome(case)
        print(verdict, case.id(), reason, file=report, flush=True)
        done.value += 1


def run(chosen):
    """A child runs the tests, and another takes over if one of them kills it."""
    done = multiprocessing.RawValue("i")
    while done.value < len(chosen):
        child = multiprocessing.Process(target=run_from, args=(chosen, done))
        child.start()
        child.join()
        if child.exitcode:
            name = chosen[min(done.value, len(chosen) - 1)].id()
            print("crashed", name, f"with status {child.exitcode}", flush=True)
            done.value += 1


tests.parser.parse_args()
RDMATestCase._get_ip_mac = find_address
pattern = os.environ.get("RBK_TEST_PYTHON", "*")
run([case for case in cases(unittest.defaultTestLoader.loadTestsFromModule(tests))
     if fnmatch.fnmatch(case.id(), pattern)])
