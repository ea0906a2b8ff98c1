# Source this, in bash or zsh, to use what `make setup` prepared.
_pst_root=$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")/.." && pwd)
source "$_pst_root/.venv/bin/activate"
if [ -e "$VIRTUAL_ENV/ros-wheels" ]; then
  export AMENT_PREFIX_PATH="$VIRTUAL_ENV" CMAKE_PREFIX_PATH="$VIRTUAL_ENV"
fi
if [ -e "$_pst_root/.workspace/install/local_setup.sh" ]; then
  COLCON_CURRENT_PREFIX="$_pst_root/.workspace/install" source "$_pst_root/.workspace/install/local_setup.sh"
fi
unset _pst_root
