# Your own gestures, from bags, starting from the shipped model.
start_from: action
augmentation:
  {mirror: true, stretch: 0.12, size: 0.15, yaw: 30, pitch: 10, roll: 6, tempo: 1.4, noise: 0.02, drift: 0.3, mishaps: 0.08}
refit_epochs: 4
simulated_takes: 6
simulated_share: 0.08
epochs: 8
epoch_steps: 120
learning_rate: 0.002
weight_decay: 0.05
label_smoothing: 0.1
