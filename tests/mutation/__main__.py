"""Switches each part of each guard off in turn, and fails if the quick tests do not notice."""

import glob
import importlib
import inspect
import multiprocessing
import os
import signal
import sys
from collections import defaultdict
from operator import attrgetter

import pytest

from tests.mutation import guards, mutants

_TESTS = sorted(glob.glob("tests/unit/*/test_guards_*.py"))
_OPTIONS = ["-x", "-q", "-pno:cacheprovider", "--tb=no"]
_SECONDS = 60  # a mutant that never ends has been noticed


class Reach:
    """A plugin that notes which tests enter each function."""

    def __init__(self):
        self.tests = defaultdict(set)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        sys.setprofile(lambda frame, *_: self.tests[frame.f_code].add(item.nodeid.partition("[")[0]))
        try:
            return (yield)
        finally:
            sys.setprofile(None)


def _try(function, mutant, tests):
    signal.alarm(_SECONDS)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    function.__code__ = mutant.code
    os._exit(pytest.main([*_OPTIONS, *tests]))


def is_noticed(function, mutant, tests):
    process = multiprocessing.get_context("fork").Process(target=_try, args=(function, mutant, sorted(tests)))
    process.start()
    process.join()
    if process.exitcode not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, -signal.SIGALRM):
        sys.exit(f"The tests did not run for {mutant.name}: status {process.exitcode}")
    return process.exitcode != pytest.ExitCode.OK


def functions(chosen):
    for table in (guards.GUARDS, guards.CALLERS):
        for place, names in table.items():
            module = importlib.import_module(f"ansible_collections.gpufleet.core.plugins.{place}")
            for name in names.split() if not chosen or place.endswith(chosen) else ():
                yield place.partition(".")[2], inspect.unwrap(attrgetter(name)(module)), table is guards.CALLERS


def main(chosen):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    if pytest.main([*_OPTIONS, *_TESTS], plugins=[reach := Reach()]):
        sys.exit("The tests fail with no mutant.")
    count, survivors = 0, set()
    for place, function, only_calls in functions(chosen):
        tests = reach.tests[function.__code__]
        control, *changed = mutants.of(function, only_calls)
        if tests and is_noticed(function, control, tests):
            sys.exit(f"The tests fail for {control.name}.")
        for mutant in changed:
            count += 1
            if not (tests and is_noticed(function, mutant, tests)):
                survivors.add(f"{place}.{mutant.name}")
    unexplained, outdated = survivors - {*guards.SURVIVORS}, set() if chosen else {*guards.SURVIVORS} - survivors
    print(f"{count} mutants, of which {len(survivors)} survive, {len(unexplained)} of them unexplained.")
    for heading, names in (("Survives", unexplained), ("Is explained, and does not survive", outdated)):
        print(*(f"{heading}: {name}\n" for name in sorted(names)), sep="", end="")
    sys.exit(bool(unexplained or outdated))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
