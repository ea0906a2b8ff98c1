# The shipped `action-asta` model.
model:
  rate: 15
  window: 23
  points: 256
  background: true
  network:
    family: asta
    centroid_offsets: true
    point_pool: max
    hidden: 256
    dropout: 0.3
    layers:
      - {cores: 256, mlp: [32, 32], out: 64, radius: [0.12, 0.15]}
      - {cores: 80, mlp: [64, 64], out: 128, radius: [0.24, 0.3]}
      - {cores: 20, mlp: [128], out: 256, radius: [0.48, 0.6]}
augmentation:
  {mirror: true, stretch: 0.12, size: 0.15, yaw: 30, pitch: 10, roll: 6, tempo: 1.4, noise: 0.02, drift: 0.15, mishaps: 0.05}
validation_subjects: [2]
simulated_takes: 12
simulated_share: 0.12
room_takes: 1
everyday_takes: 600
everyday_share: 0.2
epochs: 12
refit_epochs: 20
epoch_steps: 250
learning_rate: 0.004
weight_decay: 0.05
label_smoothing: 0.1
