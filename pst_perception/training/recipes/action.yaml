# The shipped `action` model. Its tubes reach over the whole window, with no padding.
model:
  rate: 15
  window: 21
  points: 512
  background: true
  network:
    family: pstnet
    centroid_offsets: true
    output_norm: true
    point_pool: max
    dropout: 0.3
    layers:
      - &conv {mid: 32, out: 48, radius: 0.2, frames: 3, spatial_stride: 4, neighbours: 12}
      - {<<: *conv, mid: 48, out: 64, radius: 0.35, spatial_stride: 2, temporal_stride: 2}
      - {<<: *conv, mid: 64, out: 128, radius: 0.5, spatial_stride: 2}
      - {<<: *conv, mid: 128, out: 192, radius: 0.8, temporal_stride: 2}
      - {<<: *conv, mid: 192, out: 512, radius: 1.6, neighbours: 8}
augmentation:
  {mirror: true, stretch: 0.12, size: 0.2, yaw: 45, pitch: 16, roll: 8, tempo: 1.5, noise: 0.03, drift: 0.4, mishaps: 0.1}
validation_subjects: [3]
simulated_takes: 12
simulated_share: 0.2
epochs: 24
refit_epochs: 32
epoch_steps: 250
learning_rate: 0.003
weight_decay: 0.05
warm_up_epochs: 1.5
label_smoothing: 0.1
