# Your own classes, from bags whose clouds have a `label` field, starting from the shipped model.
start_from: lidar-seg
augmentation: {mirror: true, size: 0.15, yaw: 12, spin: 0.3, tilt: 2, noise: 0.015, no_poses: 0.3, mix: 0.5}
refit_epochs: 4
epochs: 8
epoch_steps: 60
batch: 2
learning_rate: 0.002
weight_decay: 0.05
