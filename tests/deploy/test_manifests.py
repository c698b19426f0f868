"""What can be known of the Kubernetes, compose and container files without a cluster or an engine."""

import json
import os
import re
import subprocess

import kubernetes_validate
import pytest
import typer
import yaml

from equiquant.cli import app
from tests.deploy.cluster import write_certificates
from tests.deploy.programs import DEPLOY, needs, output_of
from tests.servers import free_address

SERVE = typer.main.get_command(app).commands["serve"]
VARIABLES = {option.envvar for option in SERVE.params}
SECRETS = {"WRITE_TOKEN": "w" * 16, "READ_TOKEN": "r" * 16, "GRAFANA_PASSWORD": "p" * 16}
COMPOSE = ["docker-compose", "--file", DEPLOY / "compose.yml", "--env-file", os.devnull, "config", "--format=json"]


@needs("kustomize")
class TestKubernetes:
    @pytest.fixture(scope="class")
    @staticmethod
    def resources():
        built = yaml.safe_load_all(output_of("kustomize", "build", DEPLOY / "kubernetes"))
        return {(resource["kind"], resource["metadata"]["name"]): resource for resource in built}

    @pytest.fixture
    def pods(self, resources):
        return {
            "node": resources["StatefulSet", "equiquant"]["spec"]["template"],
            "proxy": resources["Deployment", "equiquant-proxy"]["spec"]["template"],
        }

    @pytest.mark.parametrize("version", ["1.30", "1.34"])
    def test_every_resource_fits_its_schema(self, resources, version):
        for resource in resources.values():
            kubernetes_validate.validate(resource, version, strict=True)

    def test_selectors_find_their_pods_and_nothing_is_exposed(self, resources, pods):
        def selected(labels):
            return [role for role, pod in pods.items() if labels.items() <= pod["metadata"]["labels"].items()]

        for name, role in (("equiquant", "proxy"), ("equiquant-nodes", "node")):
            service = resources["Service", name]["spec"]
            ports = {port["name"] for port in pods[role]["spec"]["containers"][0]["ports"]}
            assert selected(service["selector"]) == [role]
            assert {port["targetPort"] for port in service["ports"]} <= ports
            assert service.get("type", "ClusterIP") == "ClusterIP"
        for name, role in (("equiquant-proxy", "proxy"), ("equiquant-nodes", "node")):
            assert selected(resources["PodDisruptionBudget", name]["spec"]["selector"]["matchLabels"]) == [role]
        assert "Secret" not in {kind for kind, _ in resources}

    def test_the_server_knows_the_options_that_nodes_get(self, pods):
        (node,) = pods["node"]["spec"]["containers"]
        flags = {flag for option in SERVE.params for flag in option.opts}
        assert {word.partition("=")[0] for word in node["args"][1:]} <= flags - {"--insecure"}
        assert {variable["name"] for variable in node["env"]} <= VARIABLES - {"EQUIQUANT_INSECURE"}

    @needs("haproxy")
    def test_haproxy_accepts_its_config_map_which_names_every_node(self, resources, pods, tmp_path):
        (proxy,) = pods["proxy"]["spec"]["containers"]
        files = resources["ConfigMap", pods["proxy"]["spec"]["volumes"][0]["configMap"]["name"]]["data"]
        for name, text in files.items():  # This machine's own name servers stay out of it.
            (tmp_path / name).write_text(text.replace("parse-resolv-conf", f"nameserver none {free_address()}"))
        write_certificates(tmp_path)
        given = {item["name"]: item.get("value", "").replace("$(NAMESPACE)", "test") for item in proxy["env"]}
        words = [word.removeprefix("/etc/haproxy/") for word in proxy["args"]]
        output_of("haproxy", "-c", "-dW", *words, cwd=tmp_path, env=os.environ | given | {"PROXY_TLS": str(tmp_path)})

        nodes = resources["StatefulSet", "equiquant"]["spec"]
        assert given["PROXY_NODE_DOMAIN"].startswith(f"{nodes['serviceName']}.test.")
        assert all(f'"equiquant-{index}.' in files["nodes.cfg"] for index in range(nodes["replicas"]))


@needs("docker-compose")
class TestCompose:
    def test_it_publishes_on_loopback_only_and_its_files_exist(self):
        services = json.loads(output_of(*COMPOSE, env=os.environ | SECRETS))["services"]
        assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
        mounts = [volume for service in services.values() for volume in service["volumes"]]
        assert all((DEPLOY / mount["source"]).is_dir() for mount in mounts if mount["type"] == "bind")
        assert services["equiquant"]["environment"].keys() <= VARIABLES

    @pytest.mark.parametrize("missing", SECRETS)
    def test_it_has_no_default_secret(self, missing):
        done = subprocess.run(COMPOSE, env=os.environ | SECRETS | {missing: ""}, capture_output=True, text=True)
        assert done.returncode != 0
        assert missing in done.stderr


def test_the_image_is_not_root_and_sets_only_the_addresses():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    assert int(re.findall(r"^USER (\d+)", dockerfile, re.MULTILINE)[-1]) > 0
    assert set(re.findall(r"(EQUIQUANT_\w+)=", dockerfile)) == {"EQUIQUANT_LISTEN", "EQUIQUANT_HTTP"} <= VARIABLES
