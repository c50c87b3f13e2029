"""Validates the job named on the command line, then reads a test's output from standard input
as LAVA's dispatcher would, and prints the results as JSON. LAVA must be on PYTHONPATH."""

import json
import sys
from typing import Any
from unittest.mock import Mock

import pexpect.fdpexpect
import yaml
from lava_common.schemas import validate
from lava_dispatcher.actions.test.shell import TestShellAction


def results_of_input() -> list[dict[str, Any]]:
    action = TestShellAction()
    action.logger = Mock()
    action.signal_director.test_uuid = "1"
    action._reset_patterns()
    connection = pexpect.fdpexpect.fdspawn(sys.stdin, encoding="utf-8")
    while action._keep_running(connection, 60, "#"):
        pass
    assert connection.after == "<LAVA_TEST_RUNNER EXIT>"
    assert not action.logger.error.called, action.logger.error.call_args_list
    return [call.args[0] for call in action.logger.results.call_args_list]


with open(sys.argv[1], encoding="utf-8") as job:
    validate(yaml.safe_load(job), strict=True)
json.dump(results_of_input(), sys.stdout)
