# The paper's MSR network with an eighth of its points and, in the deep layers, of its widths, as the base of the ablations.
model:
  rate: 15
  window: 24
  points: 256
  network:
    family: pstnet
    output_norm: true
    layers:
      - &conv {mid: 32, out: 32, radius: 0.23, spatial_stride: 4, neighbours: 9}
      - {<<: *conv, mid: 32, out: 32, radius: 0.46, frames: 3, spatial_stride: 2, temporal_stride: 2, padding: [1, 0]}
      - {<<: *conv, mid: 32, out: 48, radius: 0.46, frames: 3, spatial_stride: 1, padding: [1, 1]}
      - {<<: *conv, mid: 48, out: 64, radius: 0.92, frames: 3, spatial_stride: 2, temporal_stride: 2, padding: [1, 0]}
      - {<<: *conv, mid: 96, out: 128, radius: 0.92, frames: 3, spatial_stride: 1, padding: [1, 1]}
      - {<<: *conv, mid: 192, out: 256, radius: 0.92, spatial_stride: 2}
augmentation: {stretch: 0.1, tempo: 1.2}
validation_subjects: []
optimizer: muon
epochs: 5
epoch_steps: 120
learning_rate: 0.005
weight_decay: 0.05
label_smoothing: 0.1
