# Segmentation from a random sample of each scan in a window. It needs no ground, and can read colour and intensity.
model:
  task: segmentation
  rate: 10
  window: 3
  points: 8192
  place_features: true
  shape_features: true
  network:
    family: pstnet
    dropout: 0.1
    layers:
      - &conv {mid: 32, out: 32, radius: 0.5, spatial_stride: 4, neighbours: 16}
      - {<<: *conv, mid: 32, out: 48, radius: 0.8, spatial_stride: 1, frames: 3, anchor: last}
      - {<<: *conv, mid: 64, out: 96, radius: 1.8}
      - {<<: *conv, mid: 96, out: 128, radius: 4.0}
      - {<<: *conv, mid: 128, out: 192, radius: 9.0}
    transposed:
      - {mid: 128, out: 128}
      - {mid: 96, out: 96}
      - {mid: 64, out: 64}
      - {mid: 48, out: 48}
      - {mid: 32, out: 32}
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
