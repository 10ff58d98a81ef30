"""Switches each part of each guard off in turn, and fails if the quick tests do not notice.

An argument is the ending of a module's name, or a file or folder under tests/unit to which the tests are confined.
"""

import gc
import glob
import importlib
import inspect
import multiprocessing
import os
import signal
import sys
from itertools import zip_longest
from operator import attrgetter

import pytest
from _pytest.runner import runtestprotocol

from tests.mutation import guards, mutants

_TESTS = sorted(glob.glob("tests/unit/*/test_guards_*.py"))
_OPTIONS = ["-x", "-q", "-pno:cacheprovider", "--tb=no", "-otmp_path_retention_policy=failed"]
_SECONDS = 60  # for one test. A mutant that never ends has been noticed
_PASSED, _FAILED = 0, 10


class Trial:
    """A plugin that notes which tests enter each guard, and then runs those again with each mutant."""

    def __init__(self, chosen):
        self.guards = list(functions(chosen))
        self.count, self.survivors, self.endless = 0, set(), set()
        self._tests = {id(function.__code__): {} for _, function, _ in self.guards}
        self._failed = multiprocessing.Value("i", 0, lock=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        sys.setprofile(lambda frame, *_: self._tests.get(id(frame.f_code), {}).setdefault(item))
        try:
            return (yield)
        finally:
            sys.setprofile(None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session):
        """Stay in the session, since collecting the tests anew takes longer than running them."""
        result = yield
        gc.freeze()  # or a collection would copy all memory in each child
        for place, function, only_calls in () if session.testsfailed else self.guards:
            tests = list(self._tests[id(function.__code__)])
            control, *changed = mutants.of(function, only_calls)
            if self._is_noticed(function, control, tests):
                pytest.exit(f"The tests fail for {control.name}.")
            self.count += len(changed)
            self.survivors |= {f"{place}.{one.name}" for one in changed if not self._is_noticed(function, one, tests)}
        return result

    def _is_noticed(self, function, mutant, tests):
        process = multiprocessing.get_context("fork").Process(target=self._try, args=(function, mutant, tests))
        process.start()
        process.join()
        if process.exitcode == _FAILED:
            tests.insert(0, tests.pop(self._failed.value))  # it is the likeliest to notice the next one
        elif process.exitcode == -signal.SIGALRM:
            self.endless.add(mutant.name)
        elif process.exitcode != _PASSED:
            pytest.exit(f"The tests did not run for {mutant.name}: status {process.exitcode}")
        return process.exitcode != _PASSED

    def _try(self, function, mutant, tests):
        function.__code__ = mutant.code
        for index, (test, following) in enumerate(zip_longest(tests, tests[1:])):
            signal.alarm(_SECONDS)
            if any(report.failed for report in runtestprotocol(test, log=False, nextitem=following)):
                self._failed.value = index
                os._exit(_FAILED)
        os._exit(_PASSED)


def functions(chosen):
    for table in (guards.GUARDS, guards.CALLERS):
        for place, names in table.items():
            module = importlib.import_module(f"ansible_collections.gpufleet.core.plugins.{place}")
            for name in names.split() if not chosen or place.endswith(chosen) else ():
                found = attrgetter(name)(module)
                yield (
                    place.partition(".")[2],
                    inspect.unwrap(getattr(found, "__func__", found)),
                    table is guards.CALLERS,
                )


def main(arguments):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    paths = tuple(one for one in arguments if "/" in one)
    trial = Trial(tuple(one for one in arguments if one not in paths))
    tests = [path for path in _TESTS if not paths or path.startswith(paths)]
    if not (trial.guards and tests):
        sys.exit(f"No guard, or no test, goes by {' '.join(arguments)}.")
    if status := pytest.main([*_OPTIONS, *tests], plugins=[trial]):
        sys.exit("The tests fail with no mutant." if status == pytest.ExitCode.TESTS_FAILED else status)
    tried = tuple(f"{place}.{function.__qualname__}: " for place, function, _ in trial.guards) if arguments else ""
    unexplained = trial.survivors - {*guards.SURVIVORS}
    outdated = {name for name in guards.SURVIVORS if name.startswith(tried)} - trial.survivors
    print(f"{trial.count} mutants, of which {len(trial.survivors)} survive, {len(unexplained)} of them unexplained.")
    for heading, names in (
        (f"Was stopped after {_SECONDS} s, and counts as noticed", trial.endless),
        ("Survives", unexplained),
        ("Is explained, and does not survive", outdated),
    ):
        print(*(f"{heading}: {name}\n" for name in sorted(names)), sep="", end="")
    sys.exit(bool(unexplained or outdated))


if __name__ == "__main__":
    main(sys.argv[1:])
