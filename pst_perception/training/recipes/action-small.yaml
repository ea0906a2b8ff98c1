# A narrower `action`, trained from nothing. It has no padding, and reads every second frame.
model:
  rate: 15
  window: 23
  points: 512
  background: true
  network:
    family: pstnet
    frame_step: 2
    centroid_offsets: true
    output_norm: true
    layers:
      - {variant: nearest, mid: 64, out: 128, radius: 0.25, frames: 3, spatial_stride: 8}
      - {mid: 64, out: 64, radius: 0.6, spatial_stride: 8, neighbours: 16}
    point_pool: both
    pooled_layers: 2
    time_layers: [192, 192]
    dropout: 0.3
augmentation:
  {mirror: true, stretch: 0.18, size: 0.15, yaw: 40, pitch: 14, roll: 6, tempo: 1.7, warp: 0.3, bend: 0.042,
   noise: 0.025, drift: 0.2, mishaps: 0.06}
validation_subjects: [2, 3]
simulated_takes: 30
simulated_share: 0.2
room_takes: 1
everyday_takes: 600
everyday_share: 0.2
balanced: true
optimizer: muon
epochs: 4
refit_epochs: 32
epoch_steps: 250
learning_rate: 0.004
weight_decay: 0.05
label_smoothing: 0.1
