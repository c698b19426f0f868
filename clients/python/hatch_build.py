"""Adds the contract, which lives beside the .proto files, to the client's distribution."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CONTRACT = "equiquant_api"


class AddContract(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """A source distribution has its own copy already, so only a build from a checkout needs this."""
        if not Path(self.root, CONTRACT).exists():
            build_data["force_include"][str(Path(self.root).parents[1] / "protos" / CONTRACT)] = CONTRACT
