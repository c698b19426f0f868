"""Every kind of map takes each verb's arguments as its protocol declares them."""

import inspect
import re

import pytest

import equiquant
import equiquant_client as remote
from equiquant import ScalarMap, ScalarVerbs, VectorMap, VectorVerbs

IMPLEMENTATIONS = {
    ScalarVerbs: (ScalarMap, remote.RemoteScalarMap, remote.AsyncScalarMap),
    VectorVerbs: (VectorMap, remote.RemoteVectorMap, remote.AsyncVectorMap),
}
VERBS = [(protocol, verb) for protocol in IMPLEMENTATIONS for verb in dir(protocol) if not verb.startswith("_")]


def parameters_of(function):
    return dict(inspect.signature(function).parameters)


@pytest.mark.parametrize(("protocol", "verb"), VERBS)
def test_a_verb_has_one_signature(protocol, verb):
    declared = parameters_of(getattr(protocol, verb))
    for implementation in IMPLEMENTATIONS[protocol]:
        found = parameters_of(getattr(implementation, verb))
        takes_pin = found.pop("pin", None)
        assert [(each.name, each.kind) for each in found.values()] == [
            (each.name, each.kind) for each in declared.values()
        ]
        for name, parameter in found.items():
            # Beside a pin, None tells a choice that was left out from one that was made.
            assert parameter.default == declared[name].default or (takes_pin and parameter.default is None)


@pytest.mark.parametrize(("protocol", "verb"), VERBS)
def test_a_verb_documents_its_parameters_for_every_map(protocol, verb):
    declared = getattr(protocol, verb)
    documented = re.findall(r"^    (\w+):", inspect.getdoc(declared), re.MULTILINE)
    assert documented == list(parameters_of(declared))[1:]
    for implementation in IMPLEMENTATIONS[protocol]:
        assert inspect.getdoc(getattr(implementation, verb)) == inspect.getdoc(declared)


@pytest.mark.parametrize(("local", "create"), [(ScalarMap, "create_scalar"), (VectorMap, "create_vector")])
@pytest.mark.parametrize("client_type", [remote.Client, remote.AsyncClient])
def test_a_client_takes_the_librarys_options(local, create, client_type):
    found = parameters_of(getattr(client_type, create))
    options = [
        (name, each.kind, each.default)
        for name, each in found.items()
        if name not in ("self", "name", "labels", "exist_ok")
    ]
    assert options == [(name, each.kind, each.default) for name, each in parameters_of(local).items()]


@pytest.mark.parametrize("package", [equiquant, remote])
def test_a_star_import_gives_the_public_names(package):
    imported = {}
    exec(f"from {package.__name__} import *", imported)
    assert {"Codebook", "NotReady", "ScalarVerbs"} < set(package.__all__) <= set(imported)
