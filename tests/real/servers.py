"""llama.cpp and Ollama on loopback, each with SmolLM2 and an environment of its own."""

import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from tests.support.engines import TOOLS
from tests.support.omni import PATIENCE, eventually, for_each_below

WEIGHTS = TOOLS / "smol.gguf"
LLAMA_SERVER = TOOLS / "llama.cpp/bin/llama-server"
OLLAMA = TOOLS / "ollama/bin/ollama"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _serving(command, port, **env):
    """Yields a client for the server once it answers, and the server's environment."""
    for needed in (command[0], WEIGHTS):
        assert needed.exists(), f"{needed} is missing. Run `make test-real`."
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryDirectory(prefix="omni-real-") as home,
        open(Path(home, "log"), "w") as log,
        httpx2.Client(base_url=url, trust_env=False, timeout=PATIENCE) as client,
    ):
        env |= {"HOME": home, "TMPDIR": home}
        process = subprocess.Popen([*map(str, command)], env=env, stdout=log, stderr=log)

        def answers():
            assert process.poll() is None, Path(log.name).read_text()
            with suppress(httpx2.TransportError):
                return client.get("/v1/models").is_success

        try:
            eventually(answers, command[0].name)
            yield client, env
        finally:
            if process.poll() is None:
                for_each_below(process.pid, lambda runner: runner.kill())
            process.kill()
            process.wait()


@contextmanager
def llama_cpp(window, *options):
    port = _free_port()
    command = [LLAMA_SERVER, "--model", WEIGHTS, "--alias", "smol", "--port", port]
    command += ["--ctx-size", window, "--parallel", 1, "--threads", 1, *options]
    with _serving(command, port) as (client, _):
        yield client


@contextmanager
def ollama(window, **modelfiles):
    """Each keyword names a model, and gives more lines for its Modelfile."""
    port = _free_port()
    settings = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_CONTEXT_LENGTH": str(window)}
    with _serving([OLLAMA, "serve"], port, OLLAMA_NO_CLOUD="1", **settings) as (client, env):
        for name, lines in modelfiles.items():
            file = Path(env["HOME"], name)
            file.write_text(f"FROM {WEIGHTS}\nPARAMETER num_thread 1\n{lines}\n")
            create = [OLLAMA, "create", name, "--file", file]
            made = subprocess.run(create, env=env, capture_output=True, timeout=PATIENCE)
            assert made.returncode == 0, made.stderr
        yield client
