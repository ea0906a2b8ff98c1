# PSTNet for MSR-Action3D as its authors trained it. Their unit of length, 300 raw depth units, is 1.542 m.
model:
  rate: 15
  window: 24
  points: 2048
  network:
    family: pstnet
    layers:
      - &conv {mid: 45, out: 64, radius: 0.771, spatial_stride: 2, neighbours: 9, combine: product, pool: sum,
               offset_unit: 1.542}
      - {<<: *conv, mid: 96, out: 128, radius: 1.542, frames: 3, temporal_stride: 2, padding: [1, 0]}
      - {<<: *conv, mid: 192, out: 256, radius: 1.542, frames: 3, spatial_stride: 1, padding: [1, 1]}
      - {<<: *conv, mid: 384, out: 512, radius: 3.084, frames: 3, temporal_stride: 2, padding: [1, 0]}
      - {<<: *conv, mid: 768, out: 1024, radius: 3.084, frames: 3, spatial_stride: 1, padding: [1, 1]}
      - {<<: *conv, mid: 1536, out: 2048, radius: 3.084}
augmentation: {stretch: 0.1}
validation_subjects: []
epochs: 35
batch: 16
optimizer: sgd
learning_rate: 0.01
weight_decay: 0.0001
warm_up_epochs: 10
decay_epochs: [20, 30]
