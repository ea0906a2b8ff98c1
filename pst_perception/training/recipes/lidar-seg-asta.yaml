# `lidar-seg` with ASTA3DCNN.
model:
  task: segmentation
  rate: 10
  window: 3
  points: 8192
  place_features: true
  shape_features: true
  network:
    family: asta
    dropout: 0.1
    layers:
      - {cores: 2048, mlp: [16, 16], out: 48, radius: [0.5, 0.55]}
      - {cores: 512, mlp: [32, 32], out: 96, radius: [1.2, 1.3]}
      - {cores: 128, mlp: [64, 64], out: 128, radius: [3.0, 3.1]}
      - {cores: 32, mlp: [96, 96], out: 192, radius: [7.0, 7.1]}
    decoder:
      - {mlp: [64], out: 128, radius: [9.0, 9.1], attention: false, joined: 128}
      - {mlp: [48], out: 96, radius: [4.0, 4.1], attention: false, joined: 96}
      - {mlp: [32], out: 64, radius: [1.6, 1.7], attention: false, joined: 64}
      - {mlp: [32], out: 32, radius: [1.0, 1.05], attention: false, anchors: false, joined: 32}
augmentation:
  mirror: true
  size: 0.2
  yaw: 12
  spin: 0.2
  tilt: 2
  noise: 0.015
  fewer_beams: 0.15
  no_poses: 0.3
  mix: 0.6
  paste: [pole, vehicle, person]
validation_drives: []
class_balance: 0.2
epochs: 10
epoch_steps: 150
batch: 2
learning_rate: 0.004
weight_decay: 0.05
warm_up_epochs: 1
