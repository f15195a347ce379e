#!/bin/sh
# Start a stage: exec sh stages/run.sh SCRIPT [ARGUMENT...]
# DVC runs stages with the first programs on PATH, which need not be those of its own environment.
if ! command -v fairtrial >/dev/null 2>&1; then
    echo "error: fairtrial's virtual environment is not active. Run '. .venv/bin/activate', or use 'make repro'." >&2
    exit 2
fi
# In a checkout, the code that runs must be the code that DVC hashes, even if another checkout is the one installed.
if [ -d src/fairtrial ] && [ ! -L src/fairtrial ]; then
    export PYTHONPATH="$PWD/src${PYTHONPATH:+:$PYTHONPATH}"
fi

exec python -P -m fairtrial.pipeline.runner "$@"
