# The shipped `people` model.
model:
  task: people
  network: {widths: [32, 48, 80, 112, 128], pixel: 0.0078, max_pixels: 20000}
decoys: 1.6
bending: 0.12
lying: 0.2
falling: 0.25
signalling: 0.7
optimizer: muon
epochs: 70
epoch_steps: 300
batch: 32
scene_uses: 5
learning_rate: 0.004
weight_decay: 0.05
