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
      - {cores: 512, mlp: [32, 32], out: 64, radius: [0.12, 0.15]}
      - {cores: 192, mlp: [64, 64], out: 128, radius: [0.24, 0.3]}
      - {cores: 48, mlp: [128, 128], out: 256, radius: [0.48, 0.6]}
augmentation:
  {mirror: true, stretch: 0.12, size: 0.2, yaw: 40, pitch: 15, roll: 8, tempo: 1.4, noise: 0.03, drift: 0.4, mishaps: 0.1}
validation_subjects: [5]
refit_epochs: 4
simulated_takes: 12
simulated_share: 0.15
epochs: 30
batch: 32
learning_rate: 0.003
weight_decay: 0.05
warm_up_epochs: 3
label_smoothing: 0.1
