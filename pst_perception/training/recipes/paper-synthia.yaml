# PSTNet for Synthia 4D. Its code was never released: the widths are ours, chosen to come near the paper's size.
model:
  task: segmentation
  rate: 5
  window: 3
  points: 16384
  fields: [x, y, z, rgb]
  network:
    family: pstnet
    layers:
      - &conv {mid: 45, out: 128, radius: 0.9, spatial_stride: 4, neighbours: 32}
      - {<<: *conv, mid: 96, out: 256, radius: 1.8}
      - {<<: *conv, mid: 192, out: 512, radius: 3.6, frames: 3, padding: [1, 1]}
      - {<<: *conv, mid: 384, out: 1024, radius: 7.2, spatial_stride: 2}
    transposed:
      - {mid: 192, out: 256}
      - {mid: 128, out: 256, frames: 3, padding: [-1, -1]}
      - {mid: 128, out: 128}
      - {mid: 128, out: 128}
augmentation: {mirror: true, size: 0.2, spin: 1}
validation_drives: []
class_balance: 0
epochs: 35
batch: 12
optimizer: sgd
learning_rate: 0.01
weight_decay: 0.0001
warm_up_epochs: 0
decay_epochs: [10, 20]
