# Flow from a random sample of two scans, the sensor's own motion included. It needs no ground and no registration.
model:
  task: flow
  rate: 10
  window: 2
  points: 8192
  place_features: true
  network:
    family: pstnet
    layers:
      - &conv {mid: 32, out: 32, radius: 0.7, spatial_stride: 4, neighbours: 16, anchor: last}
      - {<<: *conv, mid: 64, out: 96, radius: 2.0, spatial_stride: 1, frames: 2, neighbours: 24}
      - {<<: *conv, mid: 96, out: 128, radius: 4.0}
      - {<<: *conv, mid: 128, out: 128, radius: 10.0, neighbours: 32, pool: mean}
      - {<<: *conv, mid: 128, out: 128, radius: 80.0, neighbours: 128, pool: mean, spatial_stride: 8}
    transposed:
      - {mid: 96, out: 96}
      - {mid: 96, out: 96}
      - {mid: 64, out: 64}
      - {mid: 48, out: 48}
      - {mid: 32, out: 32}
augmentation:
  {mirror: true, size: 0.15, yaw: 10, spin: 0.2, tilt: 1, noise: 0.01, fewer_beams: 0.1, no_poses: 0.8, simulated_motion: 0.5}
validation_drives: []
epochs: 10
epoch_steps: 300
batch: 4
learning_rate: 0.004
weight_decay: 0.02
warm_up_epochs: 1
