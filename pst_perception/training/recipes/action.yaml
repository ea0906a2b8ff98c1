# The shipped `action` model.
model:
  rate: 15
  window: 23
  points: 512
  background: true
  network:
    family: pstnet
    output_norm: true
    dropout: 0.3
    layers:
      - &conv {mid: 32, out: 32, radius: 0.23, spatial_stride: 4, neighbours: 12}
      - {<<: *conv, mid: 32, out: 32, radius: 0.46, frames: 3, spatial_stride: 2, temporal_stride: 2}
      - {<<: *conv, mid: 48, out: 64, radius: 0.46, spatial_stride: 1}
      - {<<: *conv, mid: 96, out: 128, radius: 0.92, frames: 3, spatial_stride: 2, temporal_stride: 2}
      - {<<: *conv, mid: 192, out: 256, radius: 0.92, spatial_stride: 1}
      - {<<: *conv, mid: 384, out: 512, radius: 0.92, spatial_stride: 2}
augmentation:
  {mirror: true, stretch: 0.12, size: 0.2, yaw: 50, pitch: 20, roll: 8, tempo: 1.5, noise: 0.035, drift: 0.5, mishaps: 0.15}
validation_subjects: [5]
refit: true
simulated_takes: 12
epochs: 30
batch: 32
learning_rate: 0.003
weight_decay: 0.05
warm_up_epochs: 3
label_smoothing: 0.1
