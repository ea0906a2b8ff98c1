# The shipped `lidar-seg` model.
model:
  task: segmentation
  rate: 20
  window: 1
  points: 8192
  voxels: true
  min_confidence: 0.35
  network:
    family: pstnet
    dropout: 0.1
    in_order: true
    input_layers: [32]
    layers:
      - &conv {mid: 32, out: 48, radius: 0.6, spatial_stride: 4, neighbours: 16}
      - {<<: *conv, mid: 48, out: 64, radius: 1.2, spatial_stride: 1}
      - {<<: *conv, mid: 64, out: 96, radius: 2.2}
      - {<<: *conv, mid: 96, out: 128, radius: 4.5}
      - {<<: *conv, mid: 128, out: 160, radius: 10.0}
    transposed:
      - {mid: 96, out: 96}
      - {mid: 96, out: 96}
      - {mid: 64, out: 64}
      - {mid: 48, out: 48}
      - {mid: 32, out: 32}
augmentation:
  mirror: true
  size: 0.15
  yaw: 12
  spin: 1
  noise: 0.02
  mix: 0.6
  paste: [pole, vehicle, person]
  fewer_beams: 0.5
  other_mounts: 0.5
  kerbs: 0.35
  people: 12
  interiors: 0.15
validation_drives: []
class_balance: 0.1
optimizer: muon
epochs: 12
refit_epochs: 30
epoch_steps: 250
batch: 4
learning_rate: 0.004
weight_decay: 0.05
