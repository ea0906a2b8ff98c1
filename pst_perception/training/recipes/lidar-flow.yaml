# The shipped `lidar-flow` model.
model:
  task: flow
  rate: 20
  window: 2
  points: 4096
  voxels: true
  network:
    family: pstnet
    in_order: true
    input_layers: [32]
    layers:
      - &conv {mid: 32, out: 48, radius: 0.7, spatial_stride: 4, neighbours: 16, anchor: last}
      - {<<: *conv, mid: 48, out: 64, radius: 1.8, spatial_stride: 1, frames: 2, neighbours: 24}
      - {<<: *conv, mid: 64, out: 96, radius: 3.0}
      - {<<: *conv, mid: 96, out: 96, radius: 6.0}
    transposed:
      - {mid: 64, out: 96}
      - {mid: 64, out: 64}
      - {mid: 48, out: 48}
      - {mid: 32, out: 32}
augmentation:
  {mirror: true, size: 0.12, spin: 1, noise: 0.025, fewer_beams: 0.45, simulated_motion: 0.35, speed: 20, people: 12,
   interiors: 0.1}
validation_drives: []
optimizer: muon
epochs: 7
refit_epochs: 8
epoch_steps: 250
batch: 4
learning_rate: 0.005
weight_decay: 0.03
