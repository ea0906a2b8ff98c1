# PSTNet for NTU RGB+D as its authors trained it: every second frame at 30 Hz, in units of 0.65535 m.
model:
  rate: 15
  window: 23
  points: 2048
  network:
    family: pstnet
    layers:
      - &conv {mid: 45, out: 64, radius: 0.065535, spatial_stride: 2, neighbours: 9, combine: sum, pool: max,
               offset_unit: 0.65535}
      - {<<: *conv, mid: 96, out: 128, radius: 0.13107, frames: 3, temporal_stride: 2}
      - {<<: *conv, mid: 192, out: 256, radius: 0.13107, frames: 3, spatial_stride: 1}
      - {<<: *conv, mid: 384, out: 512, radius: 0.26214, frames: 3, temporal_stride: 2}
      - {<<: *conv, mid: 768, out: 1024, radius: 0.26214, frames: 3, spatial_stride: 1}
      - {<<: *conv, mid: 1536, out: 2048, radius: 0.26214}
augmentation: {stretch: 0.1}
validation_subjects: []
epochs: 20
batch: 16
optimizer: sgd
learning_rate: 0.01
weight_decay: 0.0001
warm_up_epochs: 0
decay_epochs: [5, 10]
