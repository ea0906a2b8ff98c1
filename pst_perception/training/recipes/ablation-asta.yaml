# A small ASTA3DCNN, as the base of the ablations.
model:
  rate: 15
  window: 24
  points: 256
  network:
    family: asta
    point_pool: max
    hidden: 128
    layers:
      - {cores: 256, mlp: [32, 32], out: 64, radius: [0.14, 0.17]}
      - {cores: 96, mlp: [48, 48], out: 96, radius: [0.28, 0.34]}
      - {cores: 32, mlp: [64, 64], out: 128, radius: [0.56, 0.68]}
augmentation: {stretch: 0.1, tempo: 1.2}
validation_subjects: []
optimizer: muon
epochs: 5
epoch_steps: 120
learning_rate: 0.005
weight_decay: 0.05
label_smoothing: 0.1
