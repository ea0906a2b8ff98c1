# The 144 motions of Moving MNIST. The area is 2 m wide.
model:
  rate: 15
  window: 16
  points: 128
  network:
    family: pstnet
    output_norm: true
    positions: true
    layers:
      - &conv {mid: 32, out: 32, radius: 0.15, spatial_stride: 2, neighbours: 9}
      - {<<: *conv, mid: 32, out: 64, radius: 0.3, frames: 3, temporal_stride: 2, padding: [1, 0]}
      - {<<: *conv, mid: 64, out: 128, radius: 0.6, frames: 3, temporal_stride: 2, padding: [1, 0]}
      - {<<: *conv, mid: 128, out: 256, radius: 0.9, frames: 3}
validation_subjects: []
epochs: 8
batch: 32
learning_rate: 0.004
weight_decay: 0.05
