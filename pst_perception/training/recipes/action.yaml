# The shipped `action` model. It has no padding, and each output sees 7 frames.
model:
  rate: 15
  window: 23
  points: 512
  background: true
  network:
    family: pstnet
    centroid_offsets: true
    output_norm: true
    dropout: 0.3
    layers:
      - &conv {mid: 32, out: 48, radius: 0.2, spatial_stride: 4, neighbours: 16}
      - {<<: *conv, mid: 48, out: 64, radius: 0.4, frames: 3, spatial_stride: 2, temporal_stride: 2, neighbours: 12}
      - {<<: *conv, mid: 64, out: 96, radius: 0.4, spatial_stride: 1, neighbours: 12}
      - {<<: *conv, mid: 96, out: 128, radius: 0.8, frames: 3, spatial_stride: 2, temporal_stride: 2, neighbours: 12}
      - {<<: *conv, mid: 256, out: 512, radius: 0.8, spatial_stride: 2, neighbours: 12}
augmentation:
  {mirror: true, stretch: 0.12, size: 0.15, yaw: 30, pitch: 10, roll: 6, tempo: 1.35, noise: 0.025, drift: 0.2, mishaps: 0.06}
validation_subjects: [2, 3]
simulated_takes: 12
simulated_share: 0.12
epochs: 7
refit_epochs: 22
epoch_steps: 250
learning_rate: 0.004
weight_decay: 0.05
label_smoothing: 0.1
