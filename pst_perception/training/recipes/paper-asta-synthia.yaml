# ASTA3DCNN for Synthia 4D, following its authors' released code where that departs from the paper.
model:
  task: segmentation
  rate: 5
  window: 3
  points: 8192
  fields: [x, y, z, rgb]
  halves: true
  network:
    family: asta
    layers:
      - {cores: 2048, mlp: [32, 32], out: 128, radius: [0.98, 1.0], neighbours: 32, anchors: false, attention: false}
      - {cores: 512, mlp: [64, 64], out: 256, radius: [2.156, 2.2]}
      - {cores: 128, mlp: [128, 128], out: 512, radius: [4.312, 4.4]}
      - {cores: 64, mlp: [256, 256], out: 1024, radius: [8.624, 8.8]}
    decoder:
      - {mlp: [256], out: 256, radius: [8.624, 8.8], attention: false, joined: 256}
      - {mlp: [256], out: 256, radius: [4.312, 4.4], attention: false, joined: 256}
      - {mlp: [256], out: 128, radius: [2.156, 2.2], attention: false, joined: 256}
      - {mlp: [128], out: 128, radius: [1.078, 1.1], attention: false, joined: 128}
augmentation: {mirror: true, size: 0.2, spin: 1}
validation_drives: []
class_balance: 0.25
epochs: 150
batch: 8
learning_rate: 0.0016
warm_up_epochs: 0
decay_windows: 200000
decay: 0.7
