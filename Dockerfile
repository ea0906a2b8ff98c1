# Jazzy with CUDA. torch's wheel brings the CUDA libraries, so the host needs only the NVIDIA driver and
# container toolkit. docs/install.md has the commands.
FROM ros:jazzy-ros-base
SHELL ["/bin/bash", "-c"]
WORKDIR /workspace

COPY package.xml requirements.txt src/pst_perception/
RUN apt-get update && rosdep update && rosdep install --from-paths src --ignore-src --skip-keys rviz2 -y \
 && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv --system-site-packages /opt/venv \
 && /opt/venv/bin/pip install --no-cache-dir -r src/pst_perception/requirements.txt "numpy<2" \
 && cuda=$(/opt/venv/bin/python -c 'import torch; print(torch.version.cuda[:2])') \
 && /opt/venv/bin/pip install --no-cache-dir "cupy-cuda${cuda}x" "numpy<2"

COPY . src/pst_perception
RUN source /opt/ros/jazzy/setup.bash && colcon build

ENV PATH=/opt/venv/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Fast DDS shares memory only between processes of one user, and a driver is seldom root. Any --user needs a name
# and a home, for ROS's logs and the compiled kernels.
ENV HOME=/tmp USER=pst
USER 1000:1000
ENTRYPOINT ["/bin/bash", "-c", "source /workspace/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "pst_perception", "action.launch.py"]
