#!/usr/bin/env bash
# Makes .venv and builds the package into .workspace, on the sourced ROS 2 or else on the pinned wheels.
set -eo pipefail
cd "$(dirname "$0")/.."

same_numpy=()
install() { .venv/bin/python -m pip install --quiet --no-compile --disable-pip-version-check "$@" "${same_numpy[@]}"; }

make_environment() {
  echo "Installing Python packages into .venv; this takes a few minutes, once."
  rm -rf .venv .workspace
  if [ -n "$ROS_DISTRO" ]; then
    python3 -m venv --system-site-packages .venv
    # The sourced ROS was compiled against this NumPy, and any later install, such as CuPy's, could upgrade it.
    same_numpy=("numpy==$(python3 -c 'import numpy; print(numpy.__version__[0])').*")
    install -r scripts/requirements-dev.txt
  else
    python3 -m venv .venv
    install -r scripts/requirements-dev.txt 'cmake<4' lark
    install --no-deps --require-hashes -r scripts/ros-wheels.txt
    # The wheels name include folders of the machine that built them, which CMake refuses.
    sed -i -E 's#;?/opt/python[^;"]*##g' .venv/share/*/cmake/*generator_pyExport.cmake
    touch .venv/ros-wheels
  fi
  cuda=$(.venv/bin/python -c 'import torch; print((torch.version.cuda or "")[:2])')
  if [ -n "$cuda" ] && nvidia-smi -L >/dev/null 2>&1; then
    install "cupy-cuda${cuda}x"
  elif [ -z "$cuda" ]; then
    install nvidia-cuda-nvrtc  # Lets the tests compile the CUDA kernels; a CUDA build of torch brings its own.
  fi
  install cuda-bindings
  # On all cores, unlike pip, and without the libraries' own tests. A few files are for other Pythons, and fail.
  .venv/bin/python -m compileall -qq -j 0 -x /tests/ .venv/lib || true
}

wanted=$(echo "$PWD $ROS_DISTRO" | cat - requirements.txt scripts/{requirements-dev.txt,ros-wheels.txt,setup.sh} | sha256sum)
if [ "$wanted" != "$(cat .venv/installed 2>/dev/null)" ]; then
  make_environment
  echo "$wanted" > .venv/installed
fi

# Asked before the workspace is sourced, which may hold our own stand-in.
.venv/bin/python -c 'import vision_msgs' 2>/dev/null && has_vision_msgs=1
source scripts/env.sh
# The package is built from a folder of links: CMake refuses a source folder that holds .venv's NumPy headers.
packages=(.workspace/src/pst_perception)
mkdir -p "${packages[0]}"
ln -sf "$PWD"/{CMakeLists.txt,package.xml,requirements.txt,config,launch,msg,pst_perception,scripts,test} "${packages[0]}"
[ -e .venv/ros-wheels ] && packages+=(scripts/tf2_msgs)
[ -z "$has_vision_msgs" ] && packages+=(scripts/vision_msgs)
[ -d .workspace/install ] && find .workspace/install -xtype l -delete  # Links to source files that have moved
colcon --log-base .workspace/log build --paths "${packages[@]}" --symlink-install \
  --build-base .workspace/build --install-base .workspace/install \
  --cmake-args -DPython3_EXECUTABLE="$VIRTUAL_ENV/bin/python" > .workspace/build.log 2>&1 \
  || { cat .workspace/build.log; exit 1; }
