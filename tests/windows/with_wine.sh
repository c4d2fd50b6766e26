#!/usr/bin/env bash
# Runs Windows' own Python under Wine, on this checkout: with_wine.sh -m dqn_pl fit --config cartpole
# The first call installs that Python and the locked Windows wheels in $WINDOWS_DIR (about 3 GB).
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
dir=${WINDOWS_DIR:-$HOME/.cache/dqn_pl-windows}
python=$dir/python
install=("${HOST_PYTHON:-$root/.venv/bin/python}" -m pip install --quiet --no-deps --upgrade
  --no-compile --target "$python/Lib/site-packages")

if [ ! -e "$python/bcryptprimitives.dll" ]; then
  micromamba create --yes --quiet --prefix "$python" --platform win-64 --channel conda-forge python=3.11
  # Rust and Go ask this library for random bytes. Wine 8 has them only under an older name.
  printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > "$dir/forward.def"
  x86_64-w64-mingw32-as /dev/null -o "$dir/empty.o"
  x86_64-w64-mingw32-ld --shared --entry 0 "$dir/empty.o" "$dir/forward.def" -o "$python/bcryptprimitives.dll"
fi

if ! cmp --silent "$root/requirements.lock" "$dir/installed.lock"; then
  # The lock was made on Linux, where nothing needs colorama or tzdata.
  "${install[@]}" --only-binary :all: --platform win_amd64 --python-version 3.11 \
    --requirement "$root/requirements.lock" colorama tzdata
  cp "$root/requirements.lock" "$dir/installed.lock"
fi

if [ ! -e "$python/Lib/site-packages/dqn_pl" ]; then
  "${install[@]}" "$root" # for its metadata: the code that runs is the checkout's
fi

export WINEPREFIX=$dir/wine WINEDEBUG=-all WINEPATH="Z:$python;Z:$python/Library/bin" PYTHONPATH=Z:$root
# Microsoft's runtime libraries come with that Python, and Wine's own lack parts that torch uses.
export WINEDLLOVERRIDES="ucrtbase,msvcp140,vcruntime140,vcruntime140_1,vcomp140=n,b;mscoree,mshtml="
export KMP_AFFINITY=disabled # torch's OpenMP would ask for the NUMA nodes, which Wine does not know
export PYTHONPYCACHEPREFIX=Z:$dir/bytecode NUMBA_CACHE_DIR=Z:$dir/numba # apart from the host's
unset PYTHONDONTWRITEBYTECODE # or every process would compile torch's source again

# Under Wine, Python cannot write to a file as its standard output, so it gets a pipe. Wine's
# services are started beforehand, or they would inherit the pipe and never close it.
wineboot < /dev/null > /dev/null 2>&1
cp -n "$python/bcryptprimitives.dll" "$WINEPREFIX/drive_c/windows/system32" # W&B's client looks only there
wine "$python/python.exe" "$@" < /dev/null 2>&1 | cat
