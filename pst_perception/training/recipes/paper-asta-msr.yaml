# ASTA3DCNN for MSR-Action3D as published. The paper's radii are in units of 1.542 m.
model:
  rate: 15
  window: 24
  points: 2048
  network:
    family: asta
    dropout: 0.5
    layers:
      - {cores: 1024, mlp: [32, 32], out: 64, radius: [0.19275, 0.2313]}
      - {cores: 512, mlp: [64, 64], out: 128, radius: [0.3855, 0.4626]}
      - {cores: 128, mlp: [128, 128], out: 256, radius: [0.771, 0.9252]}
augmentation: {stretch: 0.1}
validation_subjects: []
epochs: 150
batch: 16
learning_rate: 0.001
warm_up_epochs: 0
decay_windows: 200000
decay: 0.7
