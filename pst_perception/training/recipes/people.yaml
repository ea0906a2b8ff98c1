# The shipped `people` model.
model:
  task: people
  network: {widths: [32, 48, 80, 112, 128], pixel: 0.0078, max_pixels: 20000}
optimizer: muon
epochs: 40
later_stages:
  - {epochs: 26, decoys: 2.5}
  - {epochs: 16, decoys: 2.0, bending: 0.2}
  - {epochs: 16, decoys: 1.5, bending: 0.12, lying: 0.25}
epoch_steps: 300
batch: 32
scene_uses: 5
learning_rate: 0.004
weight_decay: 0.05
