"""The Node.js client, against real servers. Most of its tests are its own, in clients/node/test."""

import json
import re
import subprocess

import pytest

from tests.deploy.cluster import TOKEN, Cluster
from tests.deploy.programs import ROOT, needs, output_of
from tests.servers import CLEAN_ENVIRONMENT, eventually

PACKAGE = ROOT / "clients" / "node"
NODE = ["node", "--input-type=module", "--eval"]

pytestmark = [
    needs("node", "npm"),
    pytest.mark.skipif(not (PACKAGE / "node_modules").is_dir(), reason="run `npm ci` in clients/node"),
]


@pytest.fixture(scope="module", autouse=True)
def built():
    output_of("npm", "run", "build", cwd=PACKAGE)


def against(address):
    """In the package's folder, a script can import it by its name."""
    return {"cwd": PACKAGE, "env": CLEAN_ENVIRONMENT | {"EQUIQUANT_SERVER": address}}


def test_it_is_formatted_and_its_lock_file_names_no_registry():
    output_of("npm", "run", "lint", cwd=PACKAGE)
    assert '"resolved"' not in (PACKAGE / "package-lock.json").read_text()


def test_its_own_tests(server):
    report = output_of("node", "--test", "--test-reporter=tap", "dist/test/client.test.js", **against(server.address))
    assert int(re.search(r"^# pass (\d+)", report, re.MULTILINE)[1]) > 10


def test_the_manuals_example_prints_what_it_says_and_may_run_twice(server, client):
    (example,) = re.findall(r"```js\n(.*?)```", (ROOT / "docs" / "node.md").read_text(), re.DOTALL)
    for _ in range(2):
        assert output_of(*NODE, example, **against(server.address)).splitlines() == re.findall(
            r"log\(.*// (.*)", example
        )
    assert client.map("meter").info().learned["observed"] == 100


@needs("haproxy")
class TestBehindAProxy:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(postgres, tmp_path_factory):
        with Cluster(tmp_path_factory.mktemp("node-cluster"), postgres.database(), size=2) as running:
            yield running

    @pytest.fixture
    def preamble(self, cluster):
        return f"""
            import {{ readFileSync }} from "node:fs";
            import {{ Client }} from "equiquant-client";
            const ca = readFileSync({json.dumps(str(cluster.folder / "ca.crt"))}), token = "{TOKEN}";
        """

    def test_it_needs_the_right_token_and_authority(self, cluster, preamble):
        script = """
            const wrong = [{ ca }, { ca, token: "not-the-right-token" }, { tls: true, token }, { token }];
            for (const options of [{ ca, token }, ...wrong]) {
              const client = new Client(undefined, { connectSeconds: 0.5, ...options });
              await client.map("missing").catch((error) => console.log(error.name));
              await client.close();
            }
        """
        names = output_of(*NODE, preamble + script, **against(cluster.address)).split()
        assert names == ["NotFound", "Unauthenticated", "Unauthenticated", "Unavailable", "Unavailable"]

    def test_a_stream_is_learned_once_through_a_takeover_and_a_death(self, cluster, preamble, name):
        script = """
            const client = new Client(undefined, { ca, token });
            const stream = await (await client.map(process.argv[1])).stream("rig");
            let value = 0, more = true;
            process.stdin.resume().on("end", () => (more = false));
            for (; more; value++) {
              await stream.send(new Int32Array(100).fill(value % 8));
              await new Promise((wake) => setTimeout(wake, 10));
            }
            await client.close();
            console.log(value);
        """

        def stored():
            return sum(producer.offset for producer in model.producers())

        def goes_on():
            before = stored()
            eventually(lambda: stored() > before + 10_000 or node.poll() is not None, 60)

        with cluster.client() as client:
            model = client.create_scalar(name, levels=8)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen([*NODE, preamble + script, name], **pipes, **against(cluster.address)) as node:
                goes_on()
                rival, owner = sorted(cluster.nodes, key=lambda one: int(cluster.status(one)["scur"]))
                with cluster.client(rival.address) as direct:
                    direct.map(name).update([0.0], "noise")
                goes_on()
                owner.kill()
                goes_on()
                batches = int(node.communicate(timeout=120)[0])
            assert model.info().learned["observed"] == stored() == 100 * batches
            shares = [len(range(value, batches, 8)) / batches for value in range(8)]
            assert model.codebook().probabilities == pytest.approx(shares, abs=1e-9)
