"""The wire, as other languages see it."""

import json
import re

from equiquant_api.errors import EquiquantError
from tests.deploy.programs import ROOT, needs, output_of
from tests.servers import CLEAN_ENVIRONMENT, Server

PAGE = (ROOT / "docs" / "grpc.md").read_text()
# A command runs from its prompt to its method, and its output from there to the next prompt or the block's end.
EXAMPLE = re.compile(r"^\$ (grpcurl .*?v1\.\w+/\w+)\n(.*?)(?=^\$|^```)", re.DOTALL | re.MULTILINE)


def without_ids(fields):
    return {name: "..." if name in ("id", "uid") else value for name, value in fields.items()}


@needs("buf")
def test_the_protos_pass_buf_lint():
    output_of("buf", "lint", cwd=ROOT / "protos")


@needs("grpcurl")
def test_the_examples_print_what_the_page_shows(tmp_path):
    examples = EXAMPLE.findall(PAGE)
    assert len(examples) == PAGE.count("$ grpcurl") > 0
    with Server(tmp_path) as server:
        for command, shown in examples:
            printed = output_of("sh", "-c", command, env=CLEAN_ENVIRONMENT | {"EQUIQUANT_SERVER": server.address})
            assert json.loads(printed, object_hook=without_ids) == json.loads(shown), command


def test_the_page_lists_every_error_with_its_status():
    listed = dict(re.findall(r"^\| `(\w+)` \| `([A-Z_]+)` \|", PAGE, re.MULTILINE))
    assert listed == {error.__name__: error.status for error in (EquiquantError, *EquiquantError.__subclasses__())}
