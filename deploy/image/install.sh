#!/bin/sh
# Installs Windthrow into a new environment and compiles its kernels: install.sh PREFIX [EXTRAS]
set -eu
prefix=$1
here=$(cd "$(dirname "$0")" && pwd)

"${PYTHON:-python3}" -m venv "$prefix"
"$prefix/bin/pip" install --quiet --no-cache-dir "$here/../..${2:+[$2]}"
"$prefix/bin/pip" uninstall --quiet --yes pip setuptools

# Of Plotly, only the script is used.
packages=$("$prefix/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
find "$packages/plotly/package_data" -type f ! -name plotly.min.js -delete
rm -rf "$packages/plotly/graph_objs" "$packages/plotly/labextension" "$prefix/share/jupyter"
find "$packages" -type d -name tests -prune -exec rm -rf {} +

install -m 755 "$here/with-kernels" "$prefix/bin/"
NUMBA_CACHE_DIR=$prefix/kernels "$prefix/bin/with-kernels" "$prefix/bin/python" -c \
    'from windthrow.service.runtime.serve import prepare_kernels; prepare_kernels()'
chmod -R a+rX "$prefix"
