# Your own gestures, from bags, starting from the shipped model.
start_from: action
augmentation:
  {mirror: true, stretch: 0.18, size: 0.15, yaw: 40, pitch: 14, roll: 6, tempo: 1.7, warp: 0.3, bend: 0.042,
   noise: 0.025, drift: 0.2, mishaps: 0.06}
simulated_takes: 6
simulated_share: 0.08
optimizer: muon
epochs: 6
refit_epochs: 8
epoch_steps: 120
learning_rate: 0.003
weight_decay: 0.05
label_smoothing: 0.1
