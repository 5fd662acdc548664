#!/bin/sh
# Names each of the given tools (python, git, node, micromamba) that is missing or too old.

status=0
missing() {
    echo "Missing: $1" >&2
    status=1
}
works() { "$@" >/dev/null 2>&1; }

for tool; do
    case $tool in
    python)
        if ! works "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            missing "Python 3.11 or later (tried $PYTHON). Name one with: make PYTHON=python3.11"
        elif ! works "$PYTHON" -c 'import ensurepip, venv'; then
            missing "Python's venv module. On Debian or Ubuntu: apt install python3-venv"
        fi
        ;;
    git)
        works git --version || missing "git."
        ;;
    node)
        works node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' ||
            missing "Node 20 or later, to run the engines that the tests use."
        works command -v npm || missing "npm, which comes with Node."
        ;;
    micromamba)
        works micromamba --version ||
            missing "micromamba, to install llama.cpp and Ollama. See mamba.readthedocs.io."
        ;;
    esac
done
exit $status
